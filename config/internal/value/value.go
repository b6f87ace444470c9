// Package value parses the text of a setting as Spring Boot does.
//
// Its errors say what was expected and never repeat the text, which may be a secret.
package value

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	iso8601 "github.com/sosodev/duration"
)

var (
	errDuration = errors.New("must be a duration such as 500ms, 30s, 1h30m or PT30S")
	errSize     = errors.New("must be a size such as 512KB or 16MB")

	isoForm  = regexp.MustCompile(`^-?P(\d+D|(\d+D)?T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)$`)
	sizeForm = regexp.MustCompile(`^(\d+) ?(?:([KMGT])I?B|B)?$`)
	hostName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)
	number   = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
)

// Bool reads true, on, yes or 1, and their opposites, in any case.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

// Int reads a decimal integer, whose digits may be grouped with underscores.
func Int[N int | int64](text string) (N, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil || int64(N(n)) != n {
		return 0, errors.New("must be a whole number")
	}
	return N(n), nil
}

// Float reads a finite number.
func Float(text string) (float64, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return 0, errors.New("must be a number such as 2 or 1.5")
	}
	return f, nil
}

// Duration reads Spring's forms (5000, 5s, 1d, PT5S) and Go's (1m30s). A bare
// number counts in the given unit.
func Duration(text string, bare time.Duration) (time.Duration, error) {
	text = strings.ToLower(text)
	count, inDays := strings.CutSuffix(text, "d")
	if inDays {
		bare = 24 * time.Hour
	}
	if n, err := Int[int64](count); err == nil {
		if limit := int64(math.MaxInt64 / bare); n > limit || n < -limit {
			return 0, errDuration
		}
		return time.Duration(n) * bare, nil
	}
	if iso := strings.ToUpper(text); isoForm.MatchString(iso) && !strings.HasSuffix(iso, "T") {
		d, err := iso8601.Parse(iso)
		if err != nil || ((d.Days*24+d.Hours)*60+d.Minutes)*60+d.Seconds >= float64(math.MaxInt64/time.Second) {
			return 0, errDuration
		}
		return d.ToTimeDuration(), nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	return 0, errDuration
}

const sizeUnits = "KMGT"

// Size reads a number of bytes, with an optional unit that is a power of 1024.
func Size(text string) (int64, error) {
	m := sizeForm.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return 0, errSize
	}
	shift := 10 * strings.Index("B"+sizeUnits, m[2]) // 0 without a unit
	n, err := Int[int64](m[1])
	if err != nil || n > math.MaxInt64>>shift {
		return 0, errSize
	}
	return n << shift, nil
}

// FormatSize writes n in the largest unit that divides it.
func FormatSize(n int64) string {
	unit := ""
	for i := 0; i < len(sizeUnits) && n != 0 && n%1024 == 0; i++ {
		n, unit = n/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(n, 10) + unit + "B"
}

// Rate reads a count per second, minute or hour, and returns it per second.
func Rate(text string) (float64, error) {
	count, period, _ := strings.Cut(strings.ToLower(text), "/")
	seconds, ok := map[string]float64{"": 1, "s": 1, "m": 60, "h": 3600}[strings.TrimSpace(period)]
	n, err := Float(strings.TrimSpace(count))
	if err != nil || !ok {
		return 0, errors.New("must be a rate such as 1000/s, 60/m or 500/h")
	}
	return n / seconds, nil
}

// Infer gives unquoted text the type that it spells: bool, int64, float64 or
// string. Text that would not survive the round trip, such as 0123, stays text.
func Infer(text string) any {
	trimmed := strings.TrimSpace(text)
	if trimmed == "true" || trimmed == "false" {
		return trimmed == "true"
	}
	if !number.MatchString(trimmed) {
		return text
	}
	if n, err := Int[int64](trimmed); err == nil {
		return n
	}
	if f, err := Float(trimmed); err == nil && strings.Contains(trimmed, ".") {
		return f
	}
	return text
}

// List splits comma-separated text into trimmed items, without the empty ones.
func List(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Address is one entry of spring.rabbitmq.addresses. What it omits is zero.
type Address struct {
	Scheme             string // amqp or amqps
	Username, Password *string
	Host               string
	Port               int
	VirtualHost        string
}

// ParseAddress reads [amqp[s]://][user[:password]@]host[:port][/vhost]. As in
// Spring Boot, the login and the vhost are percent-decoded.
func ParseAddress(text string) (Address, error) {
	var a Address
	if scheme, rest, ok := strings.Cut(text, "://"); ok && (scheme == "amqp" || scheme == "amqps") {
		a.Scheme, text = scheme, rest
	}
	if _, rest, _ := strings.Cut(text, ":"); strings.HasPrefix(rest, "//") {
		return Address{}, errors.New("has a scheme other than amqp:// or amqps://")
	}
	if login, rest, ok := strings.Cut(text, "@"); ok {
		if strings.Contains(rest, "@") {
			return Address{}, errors.New("has more than one @; write one in a login as %40")
		}
		username, password, hasPassword := strings.Cut(login, ":")
		a.Username, text = &username, rest
		if hasPassword {
			a.Password = &password
		}
	}
	if strings.Contains(text, "?") {
		return Address{}, errors.New("has a query string; use keys such as requested-heartbeat")
	}
	text, vhost, hasVhost := strings.Cut(text, "/")
	if a.VirtualHost = vhost; hasVhost && vhost == "" {
		a.VirtualHost = "/"
	}
	if colon := strings.LastIndex(text, ":"); colon > strings.LastIndex(text, "]") {
		port, err := Port(text[colon+1:])
		if err != nil {
			return Address{}, errors.New("needs a port from 1 to 65535; a comma in a login is written %2C")
		}
		text, a.Port = text[:colon], port
	}
	host, err := Host(text)
	if err != nil || strings.Contains(text, ":") && text[0] != '[' {
		return Address{}, errors.New("needs a host name or an IP address, with IPv6 in brackets")
	}
	a.Host = host
	for _, part := range []*string{cmp.Or(a.Username, new("")), cmp.Or(a.Password, new("")), &a.VirtualHost} {
		if *part, err = url.PathUnescape(*part); err != nil { // which would quote the secret
			return Address{}, errors.New("has a % that starts no escape; write it as %25")
		}
	}
	return a, nil
}

// Port reads a TCP port.
func Port(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("must be a number from 1 to 65535")
	}
	return int(port), nil
}

// Host checks a host name or IP address, and strips the brackets of IPv6.
func Host(text string) (string, error) {
	if hostName.MatchString(text) {
		return text, nil
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	if ip, err := netip.ParseAddr(text); err != nil || ip.Zone() != "" && !hostName.MatchString(ip.Zone()) {
		return "", errors.New("must be one host name or IP address; a port, a scheme or several hosts go in addresses")
	}
	return text, nil
}
