package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"simmer/llama"
	"simmer/slots"
)

func cacheOptions(c *config, files slots.ModelFiles, statErr error) slots.Options {
	options := slots.Options{RAMBytes: budget(c.ramMiB, defaultRAM), Model: files, NoIdleWork: c.serving.NoIdlePrefill, OnDeviceLost: fail}
	options.CheckpointSpacing = c.checkpointSpacing
	dir, err := c.resolveCacheDir()
	options.Dir, options.DiskBytes = dir, budget(c.diskMiB, func() int64 { return defaultDisk(dir) })
	if err := errors.Join(err, statErr); err != nil && options.DiskBytes > 0 {
		slog.Warn("the disk cache is off", "cause", err)
		options.DiskBytes = 0
	}
	if options.Remote = c.remote; c.hasRemote() {
		if statErr != nil {
			slog.Warn("the remote cache is off", "cause", statErr)
			options.Remote = slots.Remote{}
		} else if options.RAMBytes == 0 && options.DiskBytes == 0 {
			slog.Warn("the remote cache is only read: uploads come from the RAM or disk tier, and both are off")
		}
	}
	fields := []any{"ram", humanize.IBytes(uint64(options.RAMBytes)), "disk", humanize.IBytes(uint64(options.DiskBytes))}
	if options.DiskBytes > 0 {
		fields = append(fields, "dir", dir)
	}
	slog.Info("prompt cache", fields...)
	return options
}

func (c *config) hasRemote() bool { return c.remote != slots.Remote{} }

func (c *config) resolveCacheDir() (string, error) {
	if c.cacheDir != "" {
		return c.cacheDir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: give --cache-dir", err)
	}
	return filepath.Join(dir, "simmer"), nil
}

// budget turns a flag in MiB into bytes.
func budget(mib *int, byDefault func() int64) int64 {
	const unlimited = 1 << 60
	switch {
	case mib == nil:
		return byDefault()
	case *mib < 0:
		return unlimited
	default:
		return int64(min(*mib, unlimited>>20)) << 20
	}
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

// defaultDisk is a quarter of the free space where dir is or will be, up to 32 GiB. What the
// cache itself takes counts as free, or each restart would shrink it.
func defaultDisk(dir string) int64 {
	const least, most = 256 << 20, 32 << 30
	var free int64
	stored, _ := slots.ListStored(dir)
	for _, s := range stored {
		free += s.Bytes
	}
	var stat unix.Statfs_t
	for unix.Statfs(dir, &stat) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return max(least, min((free+int64(stat.Bavail*uint64(stat.Bsize)))/4, most))
}
