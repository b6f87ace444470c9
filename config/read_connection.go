package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
	"github.com/springhare/springhare/config/internal/value"
)

func (s section) readConnection(c *Config) {
	addresses := s.readAddresses()
	first := cmp.Or(addresses...)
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
		s.origins["addresses"] = cmp.Or(s.origins["host"], s.origins["port"], s.origins["addresses"])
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
			s.refuse("addresses", s.locate("addresses", fmt.Errorf(
				"address %d is %s:// but the first decides on TLS for all; give them one scheme", i+1, a.Scheme)))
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
	p := s.Store.Get("spring.application.name")
	if p == nil || s.written["connection-name"] != nil {
		return
	}
	if name, err := s.Store.Text(p); err == nil && checkShort(name) == nil {
		s.setFrom("connection-name", p)
	}
}

var surroundings = regexp.MustCompile(`^[\s\p{Z}]|[\s\p{Z}]$|^".*"$|^'.*'$|\s#`)

func (s section) noteSurroundings(key, text string) {
	if surroundings.MatchString(text) {
		s.notef(s.origins[key], "is used as typed, with the spaces, quotes or comment around it")
	} else if text == "" && s.isSet(key) {
		s.notef(s.origins[key], "is empty; in YAML, a value that starts with # needs quotes")
	}
}

// decideTLS follows Spring: a bundle implies TLS, and the scheme of the first
// address has the last word. The PEM keys imply it too, unless ssl.enabled is set.
func (s section) decideTLS(scheme string, c *Config) {
	if c.spring.bundle != "" {
		c.SSL.Enabled, s.origins["ssl.enabled"] = true, s.origins["ssl.bundle"]
	}
	for _, key := range []string{"ssl.ca-certificate", "ssl.certificate"} {
		if w := s.written[key]; w != nil && !s.isSet("ssl.enabled") {
			if in, err := s.input(w); err != nil || in.text != "" {
				c.SSL.Enabled, s.origins["ssl.enabled"] = true, w.strongest()
			}
		}
	}
	if scheme == "amqp" && c.SSL.Enabled {
		s.notef(s.origins["ssl.enabled"], "has no effect: the first address is amqp://, so TLS is off; write amqps://")
	}
	if scheme != "" {
		c.SSL.Enabled, s.origins["ssl.enabled"] = scheme == "amqps", s.origins["addresses"]
	}
}

func (s section) readTLS(c *Config) {
	delete(s.written, "ssl.enabled")
	bundle := s.written["ssl.bundle"]
	delete(s.written, "ssl.bundle")
	if !c.SSL.Enabled {
		s.ignore("ssl.", "TLS is off; set ssl.enabled")
		return
	}
	readKeys(s, "ssl.", tlsKeys, &c.SSL)
	if name := c.spring.bundle; name != "" {
		for _, k := range tlsFileKeys {
			s.ignore("ssl."+k.name, "ssl.bundle takes its place")
		}
		if !s.readBundle(name, &c.SSL) {
			s.refusef(bundle.strongest(), "there is no spring.ssl.bundle.pem.%s or spring.ssl.bundle.jks.%[1]s", name)
		}
	}
	readKeys(s, "ssl.", tlsFileKeys, &c.SSL)
	if slices.Contains([]string{"SSL", "TLSv1", "TLSv1.1"}, c.SSL.Algorithm) {
		s.notef(s.origins["ssl.algorithm"], "has no effect: TLS 1.2 is the oldest version that is used")
	}
}

// bundleSchemas hold the keys of a spring.ssl.bundle entry, by its format. Their successors are under ssl.
var bundleSchemas = map[string]*schema{
	"pem": newSchema(bundleSpecs, []keySpec{
		{name: "keystore.certificate", successor: "certificate"},
		{name: "keystore.private-key", successor: "private-key"},
		{name: "keystore.private-key-password", successor: "private-key-password"},
		{name: "keystore.verify-keys"}, // They always are.
		{name: "truststore.certificate", successor: "ca-certificate"},
		{name: "truststore.private-key", noEffect: "a trust store needs no key"},
		{name: "truststore.private-key-password", noEffect: "a trust store needs no key"},
	}),
	"jks": newSchema(bundleSpecs, []keySpec{
		{name: "keystore.location", successor: "key-store"},
		{name: "keystore.password", successor: "key-store-password"},
		{name: "keystore.provider", noEffect: "it names a Java provider"},
		{name: "truststore.location", successor: "trust-store"},
		{name: "truststore.password", successor: "trust-store-password"},
		{name: "truststore.provider", noEffect: "it names a Java provider"},
	}),
}

var bundleSpecs = []keySpec{
	{name: "protocol"},
	{name: "options.enabled-protocols"},
	{name: "options.ciphers", noEffect: "Go chooses among its secure cipher suites; ssl.algorithm: TLSv1.3 is the strictest"},
	{name: "keystore.type", noEffect: whyStoreType},
	{name: "truststore.type", noEffect: whyStoreType},
	{name: "key.alias", noEffect: "the key store must hold one private key"},
	{name: "key.password", noEffect: "the key is opened with the password of its store"},
	{name: "reload-on-update", noEffect: "certificates are read whenever Config.TLS is called"},
}

// readBundle puts the keys of a bundle in the place of those under ssl.
func (s section) readBundle(name string, ssl *SSL) (found bool) {
	for format, schema := range bundleSchemas {
		bundle := "spring.ssl.bundle." + format + "." + name
		for _, c := range s.Store.Below(property.ParsePath(bundle)) {
			switch f, _ := schema.match(c.Rest, c.FromEnv()); {
			case f == nil && c.FromEnv(): // It may belong to a bundle with a longer name.
				continue
			case f == nil:
				s.refusef(c.Property, "is not a key of a %s bundle", format)
			case f.noEffect != "":
				s.notef(c.Property, "has no effect: %s", f.noEffect)
			case f.successor != "":
				s.setFrom("ssl."+f.successor, c.Property)
			}
			found = true
		}
		for _, key := range []string{".protocol", ".options.enabled-protocols"} {
			protocols, err := s.Store.Items(s.Store.List(bundle + key))
			if err != nil {
				s.refuse("ssl.bundle", err)
			}
			if len(protocols) == 1 && protocols[0].Text == tls13 {
				ssl.Algorithm, s.origins["ssl.algorithm"] = tls13, protocols[0]
			}
		}
	}
	return found
}
