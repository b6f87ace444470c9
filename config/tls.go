package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/springhare/springhare/config/internal/keystore"
)

// SSL holds the ssl keys; [Config.TLS] turns them into a TLS configuration.
// With only Enabled set, the broker is verified against the system's roots.
type SSL struct {
	Enabled bool
	// SkipCertificateValidation is validate-server-certificate: false. It accepts any broker.
	SkipCertificateValidation bool
	// SkipHostnameVerification is verify-hostname: false. The chain is still checked.
	SkipHostnameVerification bool
	// ServerName is the name expected of the broker, if not the host that is dialled.
	ServerName string
	// Algorithm is TLSv1.3 to refuse TLS 1.2. Older versions are always refused.
	Algorithm string

	// CACertificate (PEM) and TrustStore (PKCS12) replace the system's roots.
	CACertificate      Resource
	TrustStore         Resource
	TrustStorePassword Secret

	// Certificate with PrivateKey (PEM), or KeyStore (PKCS12), identifies the client.
	Certificate        Resource
	PrivateKey         Resource
	PrivateKeyPassword Secret
	KeyStore           Resource
	KeyStorePassword   Secret
}

const tls13 = "TLSv1.3"

// Resource is a path, a file: or classpath: location, or the content itself as
// PEM text or after base64:. Content prints masked.
type Resource string

func (r Resource) inline() bool {
	const longestLikelyPath = 255 // beyond it, this is content that lacks its marker
	return strings.HasPrefix(string(r), "base64:") || strings.Contains(string(r), "-----BEGIN") ||
		strings.Contains(string(r), "\n") || len(r) > longestLikelyPath
}

// String returns the location, or a mask in place of content.
func (r Resource) String() string {
	if r.inline() {
		return mask
	}
	return string(r)
}

// Format writes [Resource.String], whatever the verb.
func (r Resource) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, r.String()) }

// MarshalText gives [Resource.String] to JSON, slog and other encoders.
func (r Resource) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (s SSL) check(f *faults) {
	checkKeys(f, "ssl.", tlsKeys, &s)
	switch {
	case s.Certificate != "" && s.KeyStore != "":
		f.addf("ssl.certificate", "and ssl.key-store both identify the client; use one of the two")
	case s.Certificate != "" && s.PrivateKey == "":
		f.addf("ssl.certificate", "needs its private-key")
	case s.Certificate == "" && s.PrivateKey != "":
		f.addf("ssl.private-key", "needs its certificate")
	}
}

// TLS returns a new TLS configuration, or nil when TLS is off. It reads the
// certificates at each call, and so sees those that have been renewed.
func (c *Config) TLS() (*tls.Config, error) {
	var f faults
	c.SSL.check(&f)
	conf := c.buildTLS(&f)
	if len(f) > 0 {
		return nil, c.refuse(f)
	}
	return conf, nil
}

func (c *Config) buildTLS(f *faults) *tls.Config {
	s := c.SSL
	if !s.Enabled {
		return nil
	}
	conf := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: s.ServerName}
	if s.Algorithm == tls13 {
		conf.MinVersion = tls.VersionTLS13
	}
	if s.CACertificate != "" || s.TrustStore != "" {
		conf.RootCAs = x509.NewCertPool()
	}
	use := func(key string, r Resource, decode func([]byte) error) {
		if r == "" {
			return
		}
		data, err := c.readResource(r)
		if err == nil {
			err = decode(data)
		}
		f.add(key, err)
	}
	identify := func(identity tls.Certificate, err error) error {
		conf.Certificates = []tls.Certificate{identity}
		return err
	}
	use("ssl.ca-certificate", s.CACertificate, func(data []byte) error { return keystore.PEMRoots(conf.RootCAs, data) })
	use("ssl.trust-store", s.TrustStore, func(data []byte) error {
		return keystore.PKCS12Roots(conf.RootCAs, data, string(s.TrustStorePassword))
	})
	use("ssl.key-store", s.KeyStore, func(data []byte) error {
		return identify(keystore.PKCS12Identity(data, string(s.KeyStorePassword)))
	})
	use("ssl.certificate", s.Certificate, func(chain []byte) error {
		use("ssl.private-key", s.PrivateKey, func(key []byte) error {
			return identify(keystore.PEMIdentity(chain, key, string(s.PrivateKeyPassword)))
		})
		return nil
	})
	conf.InsecureSkipVerify = s.SkipCertificateValidation || s.SkipHostnameVerification
	if s.SkipHostnameVerification && !s.SkipCertificateValidation {
		conf.VerifyConnection = verifyChain(conf.RootCAs)
	}
	return conf
}

// verifyChain does what crypto/tls does, less the check of the host name.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		if _, err := state.PeerCertificates[0].Verify(opts); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

func (c *Config) readResource(r Resource) ([]byte, error) {
	if encoded, ok := strings.CutPrefix(string(r), "base64:"); ok {
		return base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	}
	if r.inline() {
		return []byte(r), nil
	}
	data, err := c.state().roots.ReadFile(string(r))
	if keystore.IsJava(data) || err != nil && strings.HasSuffix(strings.ToLower(string(r)), ".jks") {
		name := strings.TrimPrefix(strings.TrimPrefix(string(r), "classpath:"), "file:")
		return nil, errors.Join(fmt.Errorf("JKS stores cannot be read; convert it with: "+
			"keytool -importkeystore -srckeystore %q -destkeystore store.p12 -deststoretype PKCS12", name), err)
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) && !strings.Contains(string(r), ".") { // With no extension, it may be the key itself.
		return nil, fmt.Errorf("names no readable file, and content needs its -----BEGIN line or base64: before it: %w", fs.ErrNotExist)
	}
	return data, err
}
