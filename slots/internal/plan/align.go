package plan

import (
	"slices"

	"simmer/slots/internal/prefix"
)

// findChunks returns runs of at least size tokens that held and prompt have in common after
// position from, in an order that is the same in both, and with as many tokens as it can find.
func findChunks(held, prompt []Token, from, size int) []Chunk {
	return longestChain(commonRuns(held, prompt, from, size), size)
}

// commonRuns follow each other in the prompt, and stand anywhere in held.
func commonRuns(held, prompt []Token, from, size int) (runs []Chunk) {
	const longestAnchor, copiesTried = 64, 4
	// Any run of size tokens covers one of these, so a sparse index finds it.
	anchor := min((size+1)/2, longestAnchor)
	anchors := map[uint64][]int{}
	for start := from; start+anchor <= len(held); start += anchor {
		hash := prefix.RunHash(held[start : start+anchor])
		anchors[hash] = append(anchors[hash], start)
	}
	hashes, last := prefix.RunHashes(prompt[from:], anchor), Chunk{From: from, To: from, At: from}
	longestAt := func(at int) (longest Chunk) {
		// Of the copies that are as long, the first after the last run is the likeliest.
		copies := anchors[hashes[at-from]]
		next, _ := slices.BinarySearch(copies, last.To)
		for _, start := range slices.Concat(copies[next:min(next+copiesTried, len(copies))], copies[max(0, next-copiesTried):next]) {
			back := 0
			for back < min(anchor, start-from, at-last.end()) && held[start-back-1] == prompt[at-back-1] {
				back++
			}
			longest = longer(longest, Chunk{From: start - back, To: start + prefix.Common(held[start:], prompt[at:]), At: at - back})
		}
		return longest
	}
	for at := from; at+anchor <= len(prompt); at++ {
		run := longestAt(at)
		if run.size() < size {
			continue
		}
		// In text that repeats itself, the first anchor to match may be of another repeat.
		for later := at + 1; later < min(at+anchor, from+len(hashes)); later++ {
			run = longer(run, longestAt(later))
		}
		runs, last, at = append(runs, run), run, run.end()-1
	}
	return runs
}

func longer(a, b Chunk) Chunk {
	if b.size() > a.size() {
		return b
	}
	return a
}

// longestChain picks the runs with most tokens that also follow each other in held. It shortens one that overlaps the one before.
func longestChain(runs []Chunk, size int) (chain []Chunk) {
	type link struct {
		Chunk
		before *link
		tokens int
	}
	links, best := make([]link, len(runs)), &link{}
	for i, run := range runs {
		links[i] = link{Chunk: run, tokens: run.size()}
		for k := range i {
			overlap := max(0, links[k].To-run.From)
			rest := Chunk{From: run.From + overlap, To: run.To, At: run.At + overlap}
			if rest.size() >= size && links[k].tokens+rest.size() > links[i].tokens {
				links[i] = link{rest, &links[k], links[k].tokens + rest.size()}
			}
		}
		if links[i].tokens > best.tokens {
			best = &links[i]
		}
	}
	for l := best; l != nil && l.tokens > 0; l = l.before {
		chain = append(chain, l.Chunk)
	}
	slices.Reverse(chain)
	return chain
}
