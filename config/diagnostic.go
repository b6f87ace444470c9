package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/property"
)

// diagnostic is a refusal or a notice.
type diagnostic = property.Diagnostic

// refusal joins diagnostics into one error, a line each, or nil if there are none.
func refusal(diagnostics []diagnostic) error {
	return errors.Join(each(diagnostics, func(d diagnostic) error { return d })...)
}

// refuse names the key of each fault but no file, as code may have set the value.
func (c *Config) refuse(f faults) error {
	return refusal(each(f, func(d diagnostic) diagnostic { return diagnostic{Key: c.state().inItem(d.Key, d.Err).Key, Err: d.Err} }))
}

// Notices describes, a line each, the settings that were accepted but have no
// effect or a surprising one. The framework logs them once.
func (c *Config) Notices() []string { return each(c.state().Notices, diagnostic.Error) }

// Warnings describes, a line each, the settings that give up a guarantee. The framework logs them once.
func (c *Config) Warnings() []string {
	var lines []string
	warn := func(applies bool, key, message string) {
		if applies {
			lines = append(lines, c.state().locate(key, errors.New(message)).Error())
		}
	}
	warn(!c.Template.Confirm, "publisher-confirm-type", "turns confirms off, so a send that succeeds may be lost")
	warn(!c.Template.Mandatory, "template.mandatory", "is false, so a message that reaches no queue is dropped without an error")
	warn(!c.Template.Persistent, "template.persistent", "is false, so a restart of the broker may lose sent messages")
	warn(c.SSL.Enabled && c.SSL.SkipCertificateValidation, "ssl.validate-server-certificate", "is false, so anyone can pose as the broker")
	warn(c.SSL.Enabled && c.SSL.SkipHostnameVerification, "ssl.verify-hostname", "is false, so any holder of a trusted certificate can pose as the broker")
	for _, l := range append([]*namedListener{{section: c.listenerSection(), values: c.Listener}}, c.state().named...) {
		warn(l.values.AcknowledgeMode == AcknowledgeNone, l.section+"acknowledge-mode", "is none, so a message is lost if its handler fails or the process ends")
		warn(l.values.MaxDeliveries == Unlimited, l.section+"max-deliveries", "is unlimited, so a message that always fails is never parked")
	}
	return lines
}

// quote shows a refused value, shortened. It withholds what may hold a secret: a
// URL with a login, two lines run together, or a placeholder for a password.
func quote(p *property.Property, text string) string {
	if p.Literal || sensitive.MatchString(text) || sensitive.MatchString(p.Text) {
		return "this value"
	}
	return fmt.Sprintf("%.60q", text)
}

var sensitive = regexp.MustCompile(`(?i)@|pass|pwd|secret|token`)

// inOrder sorts diagnostics by file and line, and drops repeats.
func inOrder(diagnostics []diagnostic) []diagnostic {
	slices.SortStableFunc(diagnostics, func(a, b diagnostic) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), cmp.Compare(a.Line, b.Line), strings.Compare(a.Key, b.Key))
	})
	return slices.CompactFunc(diagnostics, func(a, b diagnostic) bool { return a.Key == b.Key && a.Error() == b.Error() })
}
