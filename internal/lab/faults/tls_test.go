package faults_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/proxy"
)

// identity is a certificate with its key, in memory and as PEM files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// authority is a certificate authority with the two certificates that it has signed.
type authority struct{ root, server, client identity }

const certifiedUser = "certified"

func newAuthority(t *testing.T) authority {
	root := certify(t, "authority", nil)
	return authority{root, certify(t, "broker", &root), certify(t, certifiedUser, &root)}
}

// certify makes a certificate for 127.0.0.1, or with no signer a root.
func certify(t *testing.T, name string, signer *identity) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	if signer == nil {
		cert.IsCA, cert.KeyUsage = true, x509.KeyUsageCertSign
		signer = &identity{Certificate: tls.Certificate{Leaf: cert, PrivateKey: key}}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, cert, signer.Leaf, key.Public(), signer.PrivateKey)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	dir := t.TempDir()
	id := identity{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
	require.NoError(t, os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	require.NoError(t, os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	require.NoError(t, err)
	return id
}

func (a authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.root.Leaf)
	return pool
}

// tlsOptions make a node check a client's certificate if it has one, and take that as a login.
func tlsOptions(ca authority) []broker.Option {
	return []broker.Option{
		broker.TLS(ca.root.certFile, ca.server.certFile, ca.server.keyFile),
		broker.Plugins("rabbitmq_auth_mechanism_ssl"),
		broker.Conf("ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = false",
			"auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name"),
	}
}

func trusting(root identity) string {
	return fmt.Sprintf("ssl.enabled: true\nssl.ca-certificate: %q\n", root.certFile)
}

func presenting(client identity) string {
	return fmt.Sprintf("ssl.certificate: %q\nssl.private-key: %q\n", client.certFile, client.keyFile)
}

const external = "auth-mechanism: external\n"

func trustedTLS(s *scenario, node *broker.Node, ca authority) {
	require.NoError(s.t, node.AddUser(s.t.Context(), certifiedUser, rand.Text(), s.vhost))
	s.proxy, s.URL = proxy.For(s.t, "amqp://guest:guest@"+node.TLSAddr()+"/"+s.vhost)
	mutual := &tls.Config{RootCAs: ca.pool(), Certificates: []tls.Certificate{ca.client.Certificate}}

	for name, c := range map[string]struct {
		settings string
		inCode   *tls.Config
		user     string
	}{
		"PEM files":         {trusting(ca.root), nil, "guest"},
		"mutual, PEM files": {trusting(ca.root) + presenting(ca.client) + external, nil, certifiedUser},
		"tls.Config":        {"", &tls.Config{RootCAs: ca.pool()}, "guest"},
		"mutual tls.Config": {external, mutual, certifiedUser},
	} {
		var opts []framework.Option
		if c.inCode != nil {
			opts = append(opts, framework.TLS(c.inCode))
		}
		app := s.Run(s.Build(s.Config(classic+c.settings+"connection-name: "+name), opts...), s.worker(nil))
		s.cut(app)
		awaitConfirms := s.sendAsync(app, "", "work", 10)
		s.restore(app)
		awaitConfirms()
		s.awaitAllHandled()
		assert.True(s.t, slices.ContainsFunc(s.connections(), func(conn broker.Connection) bool {
			return conn.Name == name+" (publishing)" && conn.User == c.user
		}), name)
		s.stop(app)
	}
	assert.Empty(s.t, mutual.ServerName, "the caller's tls.Config was changed")
}

func refusedTLS(s *scenario, node *broker.Node, ca authority) {
	stranger, secure := newAuthority(s.t), classic+"addresses: "+node.TLSAddr()+"\n"
	for _, c := range []struct{ settings, cause string }{
		{secure + "ssl.enabled: true", "certificate"},
		{secure + trusting(stranger.root), "unknown authority"},
		{secure + trusting(ca.root) + "ssl.server-name: another.invalid", "another.invalid"},
		{secure + trusting(ca.root) + presenting(ca.server) + external, "ACCESS_REFUSED"}, // it names no user
		{classic + trusting(ca.root), "TLS"},                                              // to the plain port
	} {
		_ = s.requireRefusedStart(c.settings, c.cause)
	}
	_ = s.requireRefusedStart(secure, "tls", framework.TLS(&tls.Config{
		RootCAs:              ca.pool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &stranger.client.Certificate, nil },
	}))
}
