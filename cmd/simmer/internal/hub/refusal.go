package hub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	tokenAdvice = "set HF_TOKEN or run `hf auth login`"

	maxErrorBodyBytes = 4096
	maxQuotedRunes    = 200
)

// refusal turns an unsuccessful response into one line that names the cause.
func (c *client) refusal(resp *http.Response) error {
	status, code := resp.StatusCode, resp.Header.Get("X-Error-Code")
	host := resp.Request.URL.Host
	mayPass := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	switch {
	case code == "GatedRepo":
		return c.gated()
	case status == http.StatusUnauthorized && c.hasToken:
		return fmt.Errorf("not found, or the token was rejected (%s): check the name, or %s", serverWords(resp), tokenAdvice)
	case status == http.StatusUnauthorized, code == "RepoNotFound":
		// The Hub answers alike for both, to keep private names secret.
		return fmt.Errorf("not found or private: check the name, or %s for an account with access", tokenAdvice)
	case status == http.StatusNotFound:
		return fmt.Errorf("not found on %s: %s", host, serverWords(resp))
	case mayPass && code != "EgressLimitReached":
		err := fmt.Errorf("%s is unavailable (HTTP %d): %s", host, status, serverWords(resp))
		if pause := askedPause(resp.Header); pause > 0 {
			err = pauseAsked{fmt.Errorf("%w; it asks for a pause of %v", err, pause), pause, status == http.StatusTooManyRequests}
		}
		return transient{err}
	default:
		return fmt.Errorf("refused by %s (HTTP %d): %s", host, status, serverWords(resp))
	}
}

// spentQuota matches the Hub's RateLimit header once no request remains.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// askedPause is the longest that any header asks for.
func askedPause(header http.Header) time.Duration {
	seconds := func(text string) time.Duration {
		n, _ := strconv.ParseUint(text, 10, 31) // What is no number counts as none.
		return time.Duration(n) * time.Second
	}
	pause := seconds(header.Get("Retry-After"))
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		pause = date.Sub(serverTime(header)).Round(time.Second)
	}
	for _, spent := range spentQuota.FindAllStringSubmatch(strings.Join(header.Values("RateLimit"), ","), -1) {
		pause = max(pause, seconds(spent[1]))
	}
	return pause
}

func (c *client) gated() error {
	page := c.url(c.repo).Redacted()
	if c.hasToken {
		return fmt.Errorf("gated, and the token has no access: request it at %s, or set HF_TOKEN to another token", page)
	}
	return fmt.Errorf("gated: request access at %s, then %s", page, tokenAdvice)
}

// serverWords is the server's own explanation, made fit for one terminal line.
func serverWords(resp *http.Response) string {
	words := cmp.Or(resp.Header.Get("X-Error-Message"), bodyWords(resp))
	words = strings.Join(strings.FieldsFunc(words, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if runes := []rune(words); len(runes) > maxQuotedRunes {
		words = string(runes[:maxQuotedRunes]) + "..."
	}
	return cmp.Or(words, http.StatusText(resp.StatusCode))
}

func bodyWords(resp *http.Response) string {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBodyBytes))
	if err != nil || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return ""
	}
	var reply struct{ Error string }
	if json.Unmarshal(body, &reply) == nil && reply.Error != "" {
		return reply.Error
	}
	return string(body)
}
