package value

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Address is one entry of spring.rabbitmq.addresses. What it omits is zero.
type Address struct {
	Scheme             string // amqp or amqps
	Username, Password *string
	Host               string
	Port               int
	VirtualHost        string
}

var hostName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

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
	for _, part := range []*string{a.Username, a.Password, &a.VirtualHost} {
		if part == nil {
			continue
		}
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
