package grammar

import (
	"math"
	"math/big"
	"sort"
	"strconv"
	"strings"
	"sync"
)

// Digits are bounded, so that a model cannot write them forever.
const (
	maxDigits   = 20
	maxExponent = 299
	anyInteger  = `"-"? ("0" | [1-9] [0-9]{0,19})`
	anyFraction = `("." [0-9]{1,20})?`
	anyNumber   = anyInteger + ` ` + anyFraction + ` ([eE] [-+]? ([0-9]{1,2} | [12] [0-9]{2}))?`
)

// smallest is the least positive number that can be written without an exponent.
var smallest = powerOfTen(-maxDigits)

// numberSet is the multiples of step from low to high. Each of the three is nil if it does not limit.
type numberSet struct {
	low, high, step *big.Rat
	integers        bool
}

func (s numberSet) key() string {
	key := strconv.FormatBool(s.integers)
	for _, limit := range []*big.Rat{s.low, s.high, s.step} {
		if key += " "; limit != nil {
			key += limit.String()
		}
	}
	return key
}

// numbers returns those that c allows.
func (c clause) numbers(integers bool) numberSet {
	set := numberSet{integers: integers}
	for _, n := range c {
		for _, b := range boundsOf(n) {
			switch limit := b.inclusive(integers); {
			case limit == nil:
			case b.isLower && (set.low == nil || limit.Cmp(set.low) > 0):
				set.low = limit
			case !b.isLower && (set.high == nil || limit.Cmp(set.high) < 0):
				set.high = limit
			}
		}
		if step := exactNumber(n.keyword("multipleOf")); step != nil && step.Sign() > 0 {
			set.step = commonMultiple(set.step, step)
		}
	}
	return set
}

type bound struct {
	value             *node
	isLower, excluded bool
}

func boundsOf(n *node) []bound {
	var bounds []bound
	for _, b := range []bound{
		// Before draft 6, the exclusive keywords were flags on the other two.
		{n.keyword("minimum"), true, n.keyword("exclusiveMinimum").kind() == 't'}, {n.keyword("exclusiveMinimum"), true, true},
		{n.keyword("maximum"), false, n.keyword("exclusiveMaximum").kind() == 't'}, {n.keyword("exclusiveMaximum"), false, true},
	} {
		if b.value.kind() == '0' {
			bounds = append(bounds, b)
		}
	}
	return bounds
}

// inclusive returns the last number within the bound, or nil if it cannot be read.
func (b bound) inclusive(integers bool) *big.Rat {
	limit := exactNumber(b.value)
	if limit == nil || !b.excluded {
		return limit
	}
	inward := int64(-1)
	if b.isLower {
		inward = 1
	}
	// Clients read a fraction as a float64, in which 0.99999999999999999999 is not below 1.
	if rounded, _ := limit.Float64(); !integers && math.Abs(rounded) < math.MaxFloat64 {
		return limit.SetFloat64(math.Nextafter(rounded, math.Inf(int(inward))))
	}
	return limit.Add(limit, new(big.Rat).Mul(smallest, big.NewRat(inward, 1)))
}

// exactNumber returns nil for what is not a number, and for one so long that arithmetic on it would be slow.
func exactNumber(n *node) *big.Rat {
	const longestText, largestExponent = 400, 400
	if n.kind() != '0' || len(n.raw) > longestText {
		return nil
	}
	if _, digits, found := strings.Cut(strings.ToLower(string(n.raw)), "e"); found {
		if exponent, err := strconv.Atoi(digits); err != nil || exponent > largestExponent || exponent < -largestExponent {
			return nil
		}
	}
	number, _ := new(big.Rat).SetString(string(n.raw))
	return number
}

// commonMultiple returns the least one of two positive numbers, of which the first may be nil.
// It keeps the first once that is too large for any rule, so that many steps cannot multiply without end.
func commonMultiple(a, b *big.Rat) *big.Rat {
	if a == nil {
		return b
	}
	if !a.Num().IsInt64() {
		return a
	}
	numerator := new(big.Int).Mul(a.Num(), b.Num())
	numerator.Div(numerator, new(big.Int).GCD(nil, nil, a.Num(), b.Num()))
	return new(big.Rat).SetFrac(numerator, new(big.Int).GCD(nil, nil, a.Denom(), b.Denom()))
}

func powerOfTen(exponent int) *big.Rat {
	power, _ := new(big.Rat).SetString("1e" + strconv.Itoa(exponent))
	return power
}

func negated(number *big.Rat) *big.Rat {
	if number == nil {
		return nil
	}
	return new(big.Rat).Neg(number)
}

// number returns a rule for the numbers of a set, or "" if there are none. A step that is too costly is left out.
func (b *Builder) number(set numberSet) string {
	switch unlimited := set.low == nil && set.high == nil && set.step == nil; {
	case unlimited && set.integers:
		return b.Rule("integer", anyInteger)
	case unlimited:
		return b.Rule("number", anyNumber)
	}
	key := set.key()
	if rule, known := b.automatonRules[key]; known {
		return rule
	}
	var alternatives []string
	if rule := b.unsigned(set, new(big.Rat)); rule != "" {
		alternatives = append(alternatives, rule)
	}
	if rule := b.unsigned(numberSet{negated(set.high), negated(set.low), set.step, set.integers}, smallest); rule != "" {
		alternatives = append(alternatives, sequence(`"-"`, rule))
	}
	rule := ""
	if len(alternatives) > 0 {
		rule = b.named("number", either(alternatives...))
	}
	b.automatonRules[key] = rule
	return rule
}

// unsigned returns a rule for the numbers of a set from least on, or "" if there are none.
func (b *Builder) unsigned(set numberSet, least *big.Rat) string {
	if set.high != nil && set.high.Sign() < 0 {
		return ""
	}
	scientific := b.scientific(set)
	if set.low == nil || set.low.Cmp(least) < 0 {
		set.low = least
	}
	switch plain := b.decimals(set); {
	case plain == "":
		return scientific
	case scientific == "":
		return plain
	default:
		return b.Rule("unsigned", either(plain, scientific))
	}
}

// scientific returns a rule for numbers such as 2.5e-7, in the powers of ten that lie wholly within a set, or "".
// Without it, a model that means 1e-5 would be stopped after the 1.
func (b *Builder) scientific(set numberSet) string {
	if set.integers || set.step != nil {
		return ""
	}
	powers := powersOfTen()
	first, last := 0, len(powers)-1
	if set.low != nil {
		first = sort.Search(len(powers), func(i int) bool { return powers[i].Cmp(set.low) >= 0 })
	}
	if set.high != nil {
		last = sort.Search(len(powers), func(i int) bool { return powers[i].Cmp(set.high) > 0 }) - 1
	}
	// The last power only ends the range of the one before it.
	low, high := int64(first-maxExponent), int64(last-1-maxExponent)
	var signed []string
	add := func(sign string, low, high int64) {
		if low <= high {
			signed = append(signed, sequence(sign, `"0"?`, b.decimals(numberSet{low: big.NewRat(low, 1), high: big.NewRat(high, 1), integers: true})))
		}
	}
	add(`"-"`, max(1, -high), -low)
	add(`"+"?`, max(0, low), high)
	if len(signed) == 0 {
		return ""
	}
	return b.Rule("scientific", sequence(`[1-9]`, anyFraction, `[eE]`, b.Rule("exponent", either(signed...))))
}

// powersOfTen returns those from 1e-299 to 1e300.
var powersOfTen = sync.OnceValue(func() (powers []*big.Rat) {
	for exponent := -maxExponent; exponent <= maxExponent+1; exponent++ {
		powers = append(powers, powerOfTen(exponent))
	}
	return powers
})

// wholeNumbers returns the integers next below and above a JSON number, which are equal for an integer.
// It fails for a number that 64 bits cannot hold.
func wholeNumbers(number string) (floor, ceiling int64, ok bool) {
	if exact, err := strconv.ParseInt(number, 10, 64); err == nil {
		return exact, exact, true
	}
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || math.Abs(value) >= math.MaxInt64 {
		return 0, 0, false
	}
	return int64(math.Floor(value)), int64(math.Ceil(value)), true
}
