package message

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Time is a field of a JSON body that reads a time in the forms that Java's
// Jackson writes: RFC 3339, the same with an offset such as +0000, whole
// milliseconds since 1970, and seconds with a fraction. It writes RFC 3339.
type Time struct{ time.Time }

// UnmarshalJSON refuses a time without an offset, which names no instant.
func (t *Time) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		t.Time = time.UnixMilli(ms).UTC()
		return nil
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, "eE") { // as Java prints a double
		text = strconv.FormatFloat(f, 'f', 6, 64)
	}
	if since, err := time.ParseDuration(text + "s"); err == nil && strings.Contains(text, ".") { // exact, as a float is not
		t.Time = time.Unix(0, int64(since)).UTC()
		return nil
	}
	if json.Unmarshal(data, &text) == nil {
		text, _, _ = strings.Cut(text, "[") // the zone's name, after the offset of a ZonedDateTime
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"} {
			if parsed, err := time.Parse(layout, text); err == nil {
				t.Time = parsed
				return nil
			}
		}
	}
	return fmt.Errorf("%.60q is neither a time with an offset nor a count since 1970", bytes.Trim(data, `"`))
}
