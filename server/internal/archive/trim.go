package archive

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

// budgetsBeside returns the bounds of each kind's files, for all servers that use the folder.
// They shrink together to a quarter of a small disk tier.
func budgetsBeside(diskBytes int64) map[Kind]int64 {
	budgets := map[Kind]int64{Entries: 32 << 20, Prompts: 128 << 20, Responses: 256 << 20, Stabilized: 32 << 20, Dates: 16 << 20}
	var total int64
	for _, bytes := range budgets {
		total += bytes
	}
	for kind, bytes := range budgets {
		budgets[kind] = bytes * min(total, diskBytes/4) / total
	}
	return budgets
}

// Trim shrinks the history in a cache folder to its bounds beside a disk tier of diskBytes.
func Trim(cacheDir string, diskBytes int64) (err error) {
	for kind, budget := range budgetsBeside(diskBytes) {
		err = errors.Join(err, folderIn(cacheDir).trim(kind, budget, math.MaxInt64))
	}
	return err
}

// charge is what a file takes on a common file system. It also bounds the number of files.
func charge(bytes int64) int64 {
	const blockBytes = 4096
	return (bytes/blockBytes + 1) * blockBytes
}

// makeRoom looks at the folder only now and then, and leaves a margin for what will be written until the next time.
// So no index need be kept in step with other servers. It belongs to the writer.
func (a *Archive) makeRoom(kind Kind, bytes int64) error {
	budget := a.budgets[kind]
	if bytes > budget/2 {
		return errTooLarge
	}
	if a.room[kind] < bytes {
		margin := max(budget/8, bytes)
		// What a larger budget has filled goes only bit by bit, or a short run with a small one would cost all of it.
		if err := a.folder.trim(kind, budget-margin, 2*margin); err != nil {
			return err
		}
		a.room[kind] = margin
	}
	a.room[kind] -= bytes
	return nil
}

var errTooLarge = errors.New("a record is too large for the history")

// holding is one share's files, oldest first.
type holding struct {
	files []file
	bytes int64
}

// trim takes the oldest files of whoever has most, until the rest fit or mostFreed bytes are gone.
func (f folder) trim(kind Kind, limit, mostFreed int64) error {
	holdings, total, err := f.holdings(kind)
	limit = max(limit, total-mostFreed)
	for err == nil && total > limit {
		largest := slices.MaxFunc(holdings, func(a, b *holding) int { return int(a.bytes - b.bytes) })
		oldest := largest.files[0]
		largest.files = largest.files[1:]
		largest.bytes -= charge(oldest.bytes)
		total -= charge(oldest.bytes)
		err = oldest.remove()
	}
	return err
}

// holdings also removes what a killed server was writing. Newer files may be a live one's.
func (f folder) holdings(kind Kind) (_ []*holding, total int64, err error) {
	shelves, err := f.shelves(string(kind) + "-")
	byShare := map[string]*holding{}
	for _, shelf := range shelves {
		files, shelfErr := filesOn(shelf)
		err = errors.Join(err, shelfErr)
		if len(files) == 0 {
			continue
		}
		newest, _ := files[len(files)-1].header()
		share := Owner{Tenant: shelf, IsGuest: newest.IsGuest}.Share()
		if byShare[share] == nil {
			byShare[share] = &holding{}
		}
		own := byShare[share]
		for _, file := range files {
			if file.isUnfinished && time.Since(file.written) > time.Minute {
				err = errors.Join(err, file.remove())
				continue
			}
			own.files = append(own.files, file)
			own.bytes += charge(file.bytes)
			total += charge(file.bytes)
		}
	}
	if guests := byShare[GuestShare]; guests != nil {
		slices.SortFunc(guests.files, func(a, b file) int { return a.written.Compare(b.written) })
	}
	return slices.Collect(maps.Values(byShare)), total, err
}
