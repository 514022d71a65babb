package jsonvalue

import (
	"bytes"
	"fmt"
)

// A value of two bytes may take hundreds once it is decoded, so the size of a body alone does not bound its memory.
const (
	maxNesting = 256
	// maxNumbers is the higher, since a prompt may be token ids.
	maxNumbers = 1 << 21
	maxValues  = 1 << 19
)

var (
	errManyNumbers = fmt.Errorf("has more than %d numbers", maxNumbers)
	errManyValues  = fmt.Errorf("has more than %d values", maxValues)
)

// CheckShape refuses JSON that is nested too deeply or has too many parts. It leaves the syntax to the decoder.
func CheckShape(text []byte) error {
	_, err := ShapeOf(text)
	return err
}

// Shape counts the parts of some JSON.
type Shape struct{ numbers, others, names int }

// Plus returns the shape of two texts together.
func (s Shape) Plus(other Shape) Shape {
	return Shape{s.numbers + other.numbers, s.others + other.others, s.names + other.names}
}

// Check refuses more parts than a body may have.
func (s Shape) Check() error {
	switch {
	case s.numbers > maxNumbers:
		return errManyNumbers
	case max(s.others, s.names) > maxValues:
		return errManyValues
	}
	return nil
}

// ShapeOf is CheckShape that also returns the counts.
func ShapeOf(text []byte) (Shape, error) {
	// A name is counted among the others until its colon comes.
	var depth, numbers, others, names int
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '[', '{':
			depth, others = depth+1, others+1
		case ']', '}':
			depth--
		case '"':
			at, others = closingQuote(text, at), others+1
		case ':':
			names, others = names+1, others-1
		case 't', 'f', 'n':
			others++
		case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			for numbers++; at+1 < len(text) && inNumber(text[at+1]); {
				at++
			}
		}
		if depth > maxNesting {
			return Shape{}, fmt.Errorf("is nested more than %d deep", maxNesting)
		}
		if err := (Shape{numbers, others, names}).Check(); err != nil {
			return Shape{}, err
		}
	}
	return Shape{numbers, others, names}, nil
}

func inNumber(char byte) bool {
	return '0' <= char && char <= '9' || char == '.' || char == 'e' || char == 'E' || char == '+' || char == '-'
}

// closingQuote returns the end of the string that opens at a position, or that of the text.
func closingQuote(text []byte, at int) int {
	for {
		distance := bytes.IndexByte(text[at+1:], '"')
		if distance < 0 {
			return len(text)
		}
		at += 1 + distance
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}
