package grammar

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strings"
)

const (
	// maxDecimalPlaces bounds the search for the multiples of one step, and maxAllDecimalPlaces those of a grammar.
	maxDecimalPlaces    = 1 << 15
	maxAllDecimalPlaces = 1 << 18
)

// decimals returns a rule for the numbers of a set as plain digits, or "" if there are none. The set's low is 0 or more.
func (b *Builder) decimals(set numberSet) string {
	d := newDecimalReader(set)
	if set.step != nil && d.takeStep(set.step) {
		d.budget = min(maxDecimalPlaces, maxAllDecimalPlaces-b.decimalPlaces)
	}
	start := d.state(place{})
	if d.modulus > 1 {
		b.decimalPlaces += len(d.numbers)
		if len(d.numbers) > d.budget || len(d.states) > maxStates {
			set.step = nil
			return b.decimals(set)
		}
	}
	if start == deadState {
		return ""
	}
	// Each state leads only to earlier ones, so their rules can be shared with other numbers.
	rules := make([]string, len(d.states))
	for i, s := range d.states {
		var alternatives []string
		for _, e := range s.edges {
			alternatives = append(alternatives, sequence(e.chars.class(), rules[e.to]))
		}
		if s.accepts {
			alternatives = append(alternatives, nothing)
		}
		rules[i] = b.Rule("d", either(alternatives...))
	}
	return rules[start]
}

// decimal is a number's digits before the point, and the maxDigits after it.
type decimal struct{ whole, fraction string }

func newDecimal(number *big.Rat, roundUp bool) decimal {
	scaled := new(big.Rat).Quo(number, smallest)
	units := new(big.Int).Div(scaled.Num(), scaled.Denom())
	if roundUp && !scaled.IsInt() {
		units.Add(units, big.NewInt(1))
	}
	digits := fmt.Sprintf("%0*d", maxDigits+1, units)
	return decimal{digits[:len(digits)-maxDigits], digits[len(digits)-maxDigits:]}
}

// place is all that matters of the beginning of a number.
type place struct {
	// digits counts those before the point, or once past it, those after it.
	digits    int
	pastPoint bool
	// isZero marks a first digit of 0, which no digit may follow.
	isZero bool
	// toLow and toHigh compare the digits with as many of each bound.
	toLow, toHigh int
	remainder     int64
}

const deadState = -1

// decimalReader builds the smallest automaton for a set of numbers.
type decimalReader struct {
	low, high decimal
	// A number has at most fractionDigits after the point. Only the first scale of them may be other than 0,
	// and with the point moved past those, it is a multiple of modulus.
	fractionDigits, scale int
	modulus               int64

	// budget is the most places that may be visited.
	budget  int
	states  []state
	numbers map[place]int
	byEdges map[[12]int]int
}

func newDecimalReader(set numberSet) *decimalReader {
	d := &decimalReader{low: newDecimal(set.low, true), modulus: 1, budget: math.MaxInt, numbers: map[place]int{}, byEdges: map[[12]int]int{}}
	d.high = decimal{strings.Repeat("9", max(maxDigits, len(d.low.whole)+1)), strings.Repeat("9", maxDigits)}
	if set.high != nil {
		if high := newDecimal(set.high, false); len(high.whole) <= len(d.high.whole) {
			d.high = high
		}
	}
	if !set.integers {
		d.fractionDigits, d.scale = maxDigits, maxDigits
	}
	return d
}

// takeStep keeps to the multiples of step, if that has few enough digits. It reports whether remainders must be followed.
func (d *decimalReader) takeStep(step *big.Rat) bool {
	if d.fractionDigits == 0 {
		step = commonMultiple(big.NewRat(1, 1), step)
	}
	for scale := range d.fractionDigits + 1 {
		if scaled := new(big.Rat).Mul(step, powerOfTen(scale)); scaled.IsInt() && scaled.Num().BitLen() < 60 {
			d.scale, d.modulus = scale, scaled.Num().Int64()
			break
		}
	}
	return d.modulus > 1
}

// state returns the number of the state for a place, or deadState if no number of the set begins so.
func (d *decimalReader) state(p place) int {
	if known, ok := d.numbers[p]; ok {
		return known
	}
	if len(d.numbers) > d.budget {
		return deadState
	}
	s := state{accepts: d.accepts(p)}
	var key [12]int
	if s.accepts {
		key[len(key)-1] = 1
	}
	for i, char := range ".0123456789" {
		key[i] = deadState
		if next, ok := d.after(p, byte(char)); ok {
			key[i] = d.state(next)
		}
		if key[i] != deadState {
			s.add(span{char, char}, key[i])
		}
	}
	number, known := d.byEdges[key]
	if !s.accepts && len(s.edges) == 0 {
		number = deadState
	} else if !known {
		number, d.byEdges[key] = len(d.states), len(d.states)
		d.states = append(d.states, s)
	}
	d.numbers[p] = number
	return number
}

func (d *decimalReader) after(p place, char byte) (next place, ok bool) {
	low, high := d.low.whole, d.high.whole
	switch {
	case char == '.':
		return d.atPoint(p), !p.pastPoint && p.digits > 0
	case p.pastPoint && (p.digits == d.fractionDigits || p.digits >= d.scale && char != '0' || p.toLow < 0 || p.toHigh > 0):
		return p, false
	case p.pastPoint:
		low, high = d.low.fraction, d.high.fraction
	case p.isZero || p.digits == len(high):
		return p, false
	default:
		p.isZero = p.digits == 0 && char == '0'
	}
	if p.digits < len(low) {
		p.toLow = cmp.Or(p.toLow, cmp.Compare(char, low[p.digits]))
	} else {
		p.toLow = 1
	}
	p.toHigh = cmp.Or(p.toHigh, cmp.Compare(char, high[p.digits]))
	if !p.pastPoint || p.digits < d.scale {
		p.remainder = (10*p.remainder + int64(char-'0')) % d.modulus
	}
	p.digits++
	return p, true
}

// atPoint ends the whole part, whose length counts before its digits do.
func (d *decimalReader) atPoint(p place) place {
	return place{
		pastPoint: true, remainder: p.remainder,
		toLow:  cmp.Or(cmp.Compare(p.digits, len(d.low.whole)), p.toLow),
		toHigh: cmp.Or(cmp.Compare(p.digits, len(d.high.whole)), p.toHigh),
	}
}

func (d *decimalReader) accepts(p place) bool {
	if p.digits == 0 {
		return false
	}
	if !p.pastPoint {
		p = d.atPoint(p)
	}
	for range d.scale - p.digits {
		p.remainder = 10 * p.remainder % d.modulus
	}
	reachesLow := p.toLow > 0 || p.toLow == 0 && strings.Trim(d.low.fraction[p.digits:], "0") == ""
	return reachesLow && p.toHigh <= 0 && p.remainder == 0
}
