package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
	"github.com/springhare/springhare/config/internal/value"
)

func (s section) readConnection(c *Config) {
	addresses := s.readAddresses()
	var first value.Address
	if len(addresses) > 0 {
		first = addresses[0]
	}
	s.applyFirst(first, c)
	s.useApplicationName()
	readKeys(s, "", connectionKeys, c)
	if strings.TrimSpace(c.VirtualHost) == "" {
		c.VirtualHost = "/"
	}
	s.noteSurroundings("username", c.Username)
	s.noteSurroundings("password", string(c.Password))
	s.noteSurroundings("virtual-host", c.VirtualHost)
	s.decideTLS(first.Scheme, c)

	if len(addresses) == 0 {
		readKeys(s, "", endpointKeys, c)
		if w := s.written["host"]; w != nil && c.spring.host == "" && !s.refused["host"] {
			s.notef(w.strongest(), "is empty, which means localhost")
		}
		addresses = []value.Address{{Host: cmp.Or(c.spring.host, "localhost"), Port: c.spring.port}}
		for _, key := range []string{"port", "host"} {
			if s.isSet(key) {
				s.origins["addresses"] = s.origins[key]
			}
		}
	} else {
		s.ignore("host", "addresses takes its place")
		s.ignore("port", "addresses takes its place, and an address without a port has 5672, or 5671 with TLS")
	}
	s.setEndpoints(addresses, c)
}

func (s section) readAddresses() []value.Address {
	in, w := s.take("addresses")
	var addresses []value.Address
	for i, text := range in.items {
		a, err := value.ParseAddress(text)
		if i+1 < len(in.items) && len(w.cursors[len(w.cursors)-1].Rest) == 0 && splitsLogin(text, in.items[i+1]) {
			err = errors.New("seems to end at a comma inside its login; write that comma as %2C")
		}
		if err != nil {
			s.refuse("addresses", w.strongest().Diagnose(fmt.Errorf("address %d %w", i+1, err)))
			return []value.Address{{Host: "localhost"}} // stands in while other problems are sought
		}
		addresses = append(addresses, a)
	}
	return addresses
}

// splitsLogin reports whether next holds the end of a login that began before the comma: an @
// with no scheme before it, where the address has no login or what precedes the @ is not a whole one.
func splitsLogin(address, next string) bool {
	login, _, ok := strings.Cut(next, "@")
	return ok && !strings.Contains(login, "://") && (!strings.Contains(address, "@") || !strings.Contains(login, ":"))
}

// applyFirst lets the login and vhost of the first address take the place of their keys.
func (s section) applyFirst(a value.Address, c *Config) {
	replace := func(key string) {
		s.ignore(key, "the first of addresses has its own")
		s.origins[key] = s.origins["addresses"]
	}
	if a.Username != nil {
		c.Username = *a.Username
		replace("username")
	}
	if a.Password != nil {
		c.Password = Secret(*a.Password)
		replace("password")
	}
	if a.VirtualHost != "" {
		c.VirtualHost = a.VirtualHost
		replace("virtual-host")
	}
}

func (s section) setEndpoints(addresses []value.Address, c *Config) {
	port := 5672
	if c.SSL.Enabled {
		port = 5671
	}
	c.Addresses = nil
	for i, a := range addresses {
		if a.Scheme != "" && (a.Scheme == "amqps") != c.SSL.Enabled {
			s.refuse("addresses", s.locate(fault{"addresses", fmt.Errorf(
				"address %d is %s:// but the first decides on TLS for all; give them one scheme", i+1, a.Scheme)}))
		}
		c.Addresses = append(c.Addresses, net.JoinHostPort(a.Host, strconv.Itoa(cmp.Or(a.Port, port))))
	}
}

// setFrom treats a key from outside the prefix as the value of one inside.
func (s section) setFrom(name string, p *property.Property) {
	f := rootSchema.byWords[property.Fold(name)]
	s.written[name] = &written{spec: f, as: f, cursors: []store.Cursor{{Property: p}}}
}

// useApplicationName names the connections, unless the name is of no use: it is only a label.
func (s section) useApplicationName() {
	p := s.store.Get("spring.application.name")
	if p == nil || s.written["connection-name"] != nil {
		return
	}
	if name, err := s.store.Text(p); err == nil && checkShort(name) == nil {
		s.setFrom("connection-name", p)
	}
}

var surroundings = regexp.MustCompile(`^[\s\p{Z}]|[\s\p{Z}]$|^".*"$|^'.*'$|\s#`)

func (s section) noteSurroundings(key, text string) {
	if surroundings.MatchString(text) {
		s.note(key, "is used as typed, with the spaces, quotes or comment around it")
	}
}
