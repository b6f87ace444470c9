// Package keystore decodes certificates and private keys from PEM and PKCS12.
package keystore

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// IsJava reports whether data is a JKS or JCEKS store, which Go cannot read.
func IsJava(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) || bytes.HasPrefix(data, []byte{0xce, 0xce, 0xce, 0xce})
}

// PKCS12Identity returns the private key of a store with its certificate chain.
func PKCS12Identity(data []byte, password string) (tls.Certificate, error) {
	key, leaf, chain, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cannot be read as a PKCS12 store with one private key: %w", err)
	}
	identity := tls.Certificate{PrivateKey: key, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
	for _, cert := range chain {
		identity.Certificate = append(identity.Certificate, cert.Raw)
	}
	return identity, nil
}

// PKCS12Roots adds the certificates of a store to roots. As in Java, a key
// store may serve as a trust store.
func PKCS12Roots(roots *x509.CertPool, data []byte, password string) error {
	certs, err := pkcs12.DecodeTrustStore(data, password)
	if err != nil {
		_, leaf, chain, chainErr := pkcs12.DecodeChain(data, password)
		if chainErr != nil {
			return fmt.Errorf("cannot be read as a PKCS12 trust store (a PEM file goes in ssl.ca-certificate): %w", err)
		}
		certs = append([]*x509.Certificate{leaf}, chain...)
	}
	for _, cert := range certs {
		roots.AddCert(cert)
	}
	return nil
}

// PEMIdentity pairs a certificate chain with its key, which may be encrypted PKCS8.
func PEMIdentity(chain, key []byte, password string) (tls.Certificate, error) {
	for block, rest := pem.Decode(key); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		private, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("cannot be decrypted with private-key-password: %w", err)
		}
		der, _ := x509.MarshalPKCS8PrivateKey(private) // It was parsed from this form.
		key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
		break
	}
	identity, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("makes no pair with the certificate: %w", err)
	}
	return identity, nil
}

// PEMRoots adds the certificates of PEM text to roots.
func PEMRoots(roots *x509.CertPool, data []byte) error {
	if !roots.AppendCertsFromPEM(data) {
		return errors.New("holds no PEM certificate")
	}
	return nil
}
