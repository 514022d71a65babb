package volatile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadingsOfTheClock(t *testing.T) {
	for old, now := range map[string]string{
		"Now: 2026-01-01T09:59:59.123456Z":                                  "Now: 2026-01-01T10:00:07.5Z",
		"  Today's date: Wed Dec 31 2025":                                   "  Today's date: Thu Jan 01 2026",
		"<current_date>2025-12-31</current_date>":                           "<current_date>2026-01-01</current_date>",
		"Current date and time: Friday, May 1st, 2026 at 9:59:58 PM CEST":   "Current date and time: Saturday, May 2nd, 2026 at 10:00:03 AM CEST",
		"You help Ann. It is 9:59. Be brief.":                               "You help Ann. It is 10:00. Be brief.",
		"- **Current time**: 12/31/2025, 9:59 pm (America/New_York, UTC-5)": "- **Current time**: 1/1/2026, 10:00 am (America/New_York, UTC-5)",
		"你是助手。当前时间：2026年1月1日 10:05。":                                        "你是助手。当前时间：2026年1月2日 9:06。",
	} {
		require.Equal(t, WithoutClock("Hello.\n"+old+rest), WithoutClock("Hello.\n"+now+rest), now)
	}
	require.Equal(t, WithoutClock("Time: 9:59"+rest), WithoutClock("Time: 10:00"+rest), "a time that opens the text")
}

func TestWhatOnlyLooksLikeAClock(t *testing.T) {
	for old, now := range map[string]string{
		"Account 111":                                   "Account 222",
		"Current user: ann1":                            "Current user: ann2",
		"Current user: April, since 2020":               "Current user: June, since 2020",
		"Current directory: /work/2026-01-01":           "Current directory: /work/2026-01-02",
		"Current branch: release-1.2.3":                 "Current branch: release-1.2.4",
		"Date of birth: 1990-05-01":                     "Date of birth: 1984-02-11",
		"Your appointment\nTime: 10:30":                 "Your appointment\nTime: 11:45",
		"Stop when it is 10:30.":                        "Stop when it is 11:45.",
		"Session 3f2b8c1e-9d4a-4b7e-8c21-0a5d6e7f8a9b.": "Session a1c2d3e4-0f1a-4c2b-9d3e-4f5a6b7c8d9e.",
		"Now: 9:00 Europe/Berlin":                       "Now: 9:00 Europe/Paris",
		"Now: 9:00 #55501234":                           "Now: 9:00 #55504321",
		"It is 9:00. Use 3 tools.":                      "It is 9:05. Use 4 tools.",
	} {
		require.NotEqual(t, WithoutClock(old+rest), WithoutClock(now+rest), now)
	}
}
