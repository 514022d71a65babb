package serve

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"simmer/cmd/simmer/internal/flags"
	"simmer/llama"
	"simmer/slots"
)

// owners is for all models, since they share the folder, and outlasts their unloading.
var owners = slots.NewOwners()

func cacheOptions(c *flags.Config, poolBytes int64) slots.Options {
	options := slots.Options{RAMBytes: flags.Budget(c.RAMMiB, defaultRAM), NoIdleWork: c.Serving.NoIdlePrefill, OnDeviceLost: fail}
	options.CheckpointSpacing, options.Remote = c.CheckpointSpacing, c.Remote
	options.PinBytes, options.Owners = flags.Budget(c.PinMiB, func() int64 { return machineRAM() / 8 }), owners
	dir, err := c.ResolveCacheDir()
	var stored int64
	if err == nil && (c.DiskMiB == nil || *c.DiskMiB > 0) {
		stored = slots.StoredBytes(dir)
	}
	options.Dir, options.DiskIsDefault = dir, c.DiskMiB == nil
	options.DiskBytes = flags.Budget(c.DiskMiB, func() int64 { return defaultDisk(dir, stored, poolBytes) })
	if err != nil && options.DiskBytes > 0 {
		slog.Warn("the disk cache is off", "cause", err)
		options.DiskBytes = 0
	}
	if stored > options.DiskBytes {
		slog.Info(fmt.Sprintf("the cache folder holds %s that a larger budget allowed: to shrink it, run simmer cache trim --cache-disk %d --cache-dir %s",
			humanize.IBytes(uint64(stored)), options.DiskBytes>>20, shellquote.Join(dir)))
	}
	if c.HasRemote() && options.RAMBytes == 0 && options.DiskBytes == 0 {
		slog.Warn("the remote cache is only read: uploads come from the RAM or disk tier, and both are off")
	}
	fields := []any{"ram", humanize.IBytes(uint64(options.RAMBytes)), "disk", humanize.IBytes(uint64(options.DiskBytes))}
	if options.DiskBytes > 0 {
		fields = append(fields, "dir", dir)
	}
	slog.Info("prompt cache", fields...)
	return options
}

// historyFolder returns no dir if nothing is to be on disk. cacheOptions warns of a folder that cannot be found.
func historyFolder(c *flags.Config) (dir string, diskBudget int64) {
	if dir, err := c.ResolveCacheDir(); err == nil && (c.DiskMiB == nil || *c.DiskMiB != 0) {
		return dir, flags.Budget(c.DiskMiB, func() int64 { return defaultDisk(dir, 0, 0) })
	}
	return "", 0
}

func defaultRAM() int64 { return machineRAM() / 4 }

// machineRAM is the memory of the machine, or of its container.
func machineRAM() int64 {
	var total int64
	for _, device := range llama.Engine().Devices {
		if device.Name == "CPU" {
			total = int64(device.TotalBytes)
		}
	}
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(cmp.Or(total, limit), limit)
		}
	}
	return total
}

// defaultDisk is a quarter of the free space where dir is or will be, up to 32 GiB or 16 pools, whichever is more.
// What the cache itself takes counts as free, or each restart would shrink it.
func defaultDisk(dir string, stored, poolBytes int64) int64 {
	const least = 256 << 20
	most := max(32<<30, 16*poolBytes)
	var stat unix.Statfs_t
	for unix.Statfs(dir, &stat) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return max(least, min((stored+int64(stat.Bavail*uint64(stat.Bsize)))/4, most))
}
