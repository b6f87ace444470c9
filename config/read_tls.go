package config

import (
	"slices"

	"github.com/springhare/springhare/config/internal/property"
)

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
		s.note("ssl.enabled", "has no effect: the first address is amqp://, so TLS is off; write amqps://")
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
		s.note("ssl.algorithm", "has no effect: TLS 1.2 is the oldest version that is used")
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
		for _, c := range s.store.Below(property.ParsePath(bundle)) {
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
			protocols, err := s.store.Items(s.store.List(bundle + key))
			if err != nil {
				s.refuse("ssl.bundle", err)
			}
			if len(protocols) == 1 && protocols[0].Text == tls13 {
				ssl.Algorithm, s.origins["ssl.algorithm"] = tls13, protocols[0].From
			}
		}
	}
	return found
}
