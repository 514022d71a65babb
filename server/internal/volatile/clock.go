package volatile

import (
	"regexp"
	"slices"
	"strings"
)

var (
	timeOrDate = regexp.MustCompile(`\d:\d\d|\d[-/.]\d\d?[-/.]\d|\b(19|20)\d\d\b`)
	// clockWord finds a time zone, a word, a fraction of a second or a number.
	clockWord = regexp.MustCompile(`(Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific)/\w+|\pL+|\.\d+|\d+`)
	timeZone  = regexp.MustCompile(`^(\w+/\w+|UTC|[A-Z]{2,3}T)$`)

	// presentWords tell the present from a birthday or a deadline.
	presentWords = strings.Fields(`now today current currently it heute jetzt aktuelle aktuelles aujourd actuelle hoy ahora actual сегодня сейчас
		当前时间 当前日期 现在是 今天是 現在時刻 今日は`)
	labelWords = strings.Fields(`date time datetime timestamp day local the is s and at on of t z datum zeit uhrzeit uhr ist und hui heure fecha hora es de
		年 月 日`)
	// readingWords change with the clock, as do those of the calendar.
	readingWords = strings.Fields(`mon tue wed thu fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec am pm st nd rd th`)
)

// WithoutClock returns a text without its readings of the present time and date. Two texts that come to the same differ
// in nothing else. It is far stricter than AreClocksOrIDs, which takes an account or a folder with a digit for volatile.
//
// A reading is a sentence that has no word but a clock's, and either says that it means the present or opens the text.
func WithoutClock(text string) string {
	var rest strings.Builder
	for line := range strings.Lines(text) {
		for part := range strings.SplitAfterSeq(line, ". ") {
			for sentence := range strings.SplitAfterSeq(part, "。") {
				rest.WriteString(withoutReading(sentence, rest.Len() == 0))
			}
		}
	}
	return rest.String()
}

func withoutReading(sentence string, opensText bool) string {
	const longestSentence, longestNumber = 160, 4
	if len(sentence) > longestSentence || !timeOrDate.MatchString(sentence) {
		return sentence
	}
	isPresent, isOnlyClock := opensText, true
	rest := clockWord.ReplaceAllStringFunc(sentence, func(word string) string {
		switch lower := strings.ToLower(word); {
		case word[0] == '.' || word[0] <= '9' && len(word) <= longestNumber, slices.Contains(readingWords, lower), slices.Contains(calendar, lower):
			return "\x00"
		case slices.Contains(presentWords, lower):
			isPresent = true
		case !slices.Contains(labelWords, lower) && !timeZone.MatchString(word):
			isOnlyClock = false
		}
		return word
	})
	if isPresent && isOnlyClock {
		return rest
	}
	return sentence
}
