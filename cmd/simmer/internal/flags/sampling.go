package flags

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"simmer/llama"
)

func setIgnoreEOS(c *Config, value string) error {
	return c.addSampling(func(s *llama.Sampling) (err error) {
		s.IgnoreEOS, err = parseSwitch(value)
		return err
	})
}

func samplerOrder(separator string) setter {
	return func(c *Config, value string) error {
		return c.addSampling(func(s *llama.Sampling) (err error) {
			s.Samplers, err = llama.ParseSamplers(strings.Split(value, separator))
			return err
		})
	}
}

func addDryBreaker(c *Config, value string) error {
	replace := !c.ownBreakers || value == "none"
	c.ownBreakers = true
	return c.addSampling(func(s *llama.Sampling) error {
		if replace {
			s.DryBreakers = []string{}
		}
		if value != "none" {
			s.DryBreakers = append(s.DryBreakers, c.unescape(value))
		}
		return nil
	})
}

var escape = regexp.MustCompile(`\\([nrt'"\\]|x[[:xdigit:]]{2})`)

// unescape must run after all flags are read, since --no-escape may come last.
func (c *Config) unescape(value string) string {
	if c.noEscape {
		return value
	}
	return escape.ReplaceAllStringFunc(value, func(sequence string) string {
		if character, err := strconv.Unquote(`"` + sequence + `"`); err == nil {
			return character
		}
		return sequence[1:]
	})
}

func addStop(c *Config, value string) error {
	if value != "" {
		c.Serving.Stop = append(c.Serving.Stop, value)
	}
	return nil
}

// setGrammar and setSchema undo each other, so that the last one given holds.
func setGrammar(c *Config, value string) error {
	c.Serving.JSONSchema = ""
	return c.addSampling(func(s *llama.Sampling) error {
		s.Grammar = value
		return nil
	})
}

var logitBias = regexp.MustCompile(`^(\d{1,9})([+-].+)$`)

func addLogitBias(c *Config, value string) error {
	malformed := errors.New("must be a token id and a signed bias, such as 15043+1")
	parts := logitBias.FindStringSubmatch(value)
	if parts == nil {
		return malformed
	}
	token, _ := strconv.Atoi(parts[1])
	bias, err := strconv.ParseFloat(parts[2], 32)
	if err != nil {
		return malformed
	}
	return c.addSampling(func(s *llama.Sampling) error {
		if s.LogitBias == nil {
			s.LogitBias = map[llama.Token]float32{}
		}
		s.LogitBias[llama.Token(token)] += float32(bias)
		return nil
	})
}

// sampling sets a number among the samplers' settings.
func sampling[T float32 | int32 | int64](field func(*llama.Sampling) *T) setter {
	return func(c *Config, value string) error {
		number, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if err != nil || math.IsNaN(number) || math.Abs(number) > math.MaxFloat32 {
			return errors.New("must be a number, with a point for decimals")
		}
		if _, isFloat := any(T(0)).(float32); !isFloat && float64(T(number)) != number {
			return errors.New("must be a whole number in range")
		}
		return c.addSampling(func(s *llama.Sampling) error {
			*field(s) = T(number)
			return nil
		})
	}
}

// addSampling tries a change out at once, so that a bad value is reported with its flag.
func (c *Config) addSampling(apply func(*llama.Sampling) error) error {
	c.sampling = append(c.sampling, apply)
	_, err := c.ApplySampling(llama.DefaultSampling())
	return err
}
