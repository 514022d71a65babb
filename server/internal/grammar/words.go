package grammar

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Until returns a rule for any text, also an empty one, that contains none of the stops. Empty stops are ignored.
func (b *Builder) Until(stops ...string) string {
	key := fmt.Sprintf("%q", stops)
	if b.untilRules[key] == "" {
		b.untilRules[key] = b.until(stops)
	}
	return b.untilRules[key]
}

func (b *Builder) until(stops []string) string {
	t := newTrie(slices.DeleteFunc(slices.Clone(stops), func(stop string) bool { return stop == "" }))
	// Aho and Corasick's construction: a node moves as its longest proper suffix does, unless it has a child.
	a := make(automaton, len(t))
	suffix := make([]int, len(t))
	for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if t[at].isWord = t[at].isWord || t[suffix[at]].isWord; t[at].isWord {
			continue
		}
		moves := map[rune]int{}
		if at != 0 {
			maps.Copy(moves, t[suffix[at]].next)
		}
		for char, child := range t[at].next {
			suffix[child], moves[char], queue = moves[char], child, append(queue, child)
		}
		t[at].next = moves
		a[at] = state{accepts: true, edges: edgesOf(moves, 0)}
	}
	return b.automaton("until", a, charset.class)
}

// OneOf returns a rule for any one of the texts, of which there must be at least one.
// Texts share their common beginnings, so a long list costs the engine no more than a short one.
func (b *Builder) OneOf(texts ...string) string {
	sorted := make([]string, len(texts))
	for i, text := range texts {
		sorted[i] = string([]rune(text))
	}
	slices.Sort(sorted)
	return b.endings(slices.Compact(sorted), 0)
}

// endings returns a rule for what follows the first skip bytes, which the sorted texts share.
func (b *Builder) endings(texts []string, skip int) string {
	var alternatives []string
	for len(texts) > 0 {
		first := texts[0]
		_, size := utf8.DecodeRuneInString(first[skip:])
		shared, n := skip+size, 1
		for size > 0 && n < len(texts) && strings.HasPrefix(texts[n][skip:], first[skip:shared]) {
			n++
		}
		if n == 1 {
			alternatives = append(alternatives, Literal(first[skip:]))
		} else {
			for last := texts[n-1]; shared < len(first) && first[shared] == last[shared]; {
				shared++
			}
			for shared < len(first) && !utf8.RuneStart(first[shared]) {
				shared--
			}
			alternatives = append(alternatives, sequence(Literal(first[skip:shared]), b.endings(texts[:n], shared)))
		}
		texts = texts[n:]
	}
	return b.Rule("choice", either(alternatives...))
}

// noneOf accepts every text but the words.
func noneOf(words []string) automaton {
	t := newTrie(words)
	var a automaton
	for _, node := range t {
		a = append(a, state{accepts: !node.isWord, edges: edgesOf(node.next, len(t))})
	}
	return append(a, state{accepts: true, edges: []edge{{anyChar, len(t)}}})
}

// trie has a node for each beginning of some words; node 0 is the empty one.
type trie []trieNode

type trieNode struct {
	next   map[rune]int
	isWord bool
}

func newTrie(words []string) trie {
	t := trie{{next: map[rune]int{}}}
	for _, word := range words {
		at := 0
		for _, char := range word {
			if t[at].next[char] == 0 {
				t[at].next[char] = len(t)
				t = append(t, trieNode{next: map[rune]int{}})
			}
			at = t[at].next[char]
		}
		t[at].isWord = true
	}
	return t
}

// edgesOf leads each character by moves, and all others to the state otherwise.
func edgesOf(moves map[rune]int, otherwise int) []edge {
	var starts []rune
	for char := range moves {
		starts = append(starts, char, char+1)
	}
	var s state
	for _, chars := range partition(starts) {
		to, moved := moves[chars.first]
		if !moved {
			to = otherwise
		}
		s.add(chars, to)
	}
	return s.edges
}
