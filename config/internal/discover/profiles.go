package discover

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/property"
)

// The limits on active profiles, and on the bytes of a profile expression, which also bounds its nesting.
const maxProfiles, maxExpression = 100, 1024

// control holds the keys of one document that steer loading, by canonical name.
type control map[string][]*property.Property

var controlKey = regexp.MustCompile(`^spring\.profiles\.group\b|.*`) // All groups share one name.

func controlKeys(doc property.Document) control {
	keys := control{}
	for _, prefix := range []string{"spring.profiles", "spring.config"} {
		for p := range doc.Below(property.ParsePath(prefix)) {
			key := controlKey.FindString(p.Path.Head().Canonical())
			keys[key] = append(keys[key], new(p))
		}
	}
	return keys
}

// isActive reports whether a document is active, and whether profiles decide that.
func (w *walk) isActive(keys control) (active, gated bool) {
	for key, props := range keys {
		if rest, ok := strings.CutPrefix(key, "spring.config.activate."); ok && rest != "onprofile" && rest != "oncloudplatform" {
			w.fail(props[0].Diagnose(errors.New("is not a key, so its document would always apply; did you mean on-profile?")))
		}
	}
	if platforms := w.items(keys["spring.config.activate.oncloudplatform"]); len(platforms) > 0 && property.Fold(platforms[0].Text) != w.platform() {
		return false, false
	}
	gates := slices.Concat(w.items(keys["spring.config.activate.onprofile"]), w.items(keys["spring.profiles"]))
	for _, gate := range gates {
		holds, err := matches(gate.Text, w.Profiles)
		if err != nil {
			w.fail(gate.Diagnose(err))
		}
		active = active || holds && w.Profiles != nil
	}
	return active || len(gates) == 0, len(gates) > 0
}

var token = regexp.MustCompile(`[()&|!]|[^()&|!\s]+`)

// matches reports whether a profile expression, such as prod & !(eu | us), holds for the active profiles.
func matches(expression string, active []string) (bool, error) {
	if len(expression) > maxExpression {
		return false, fmt.Errorf("is longer than the limit of %d bytes", maxExpression)
	}
	if holds, rest := operand(token.FindAllString("("+expression+")", -1), active); rest != nil && len(rest) == 0 {
		return holds, nil
	}
	return false, errors.New("is not a profile expression such as dev, !prod or prod & (eu | us); mixing & and | needs parentheses")
}

// operand evaluates the name, negation or parenthesis that tokens start with. The rest is nil if that is malformed.
func operand(tokens, active []string) (holds bool, rest []string) {
	if len(tokens) == 0 || strings.ContainsAny(tokens[0], ")&|") {
		return false, nil
	} else if tokens[0] != "!" && tokens[0] != "(" {
		return slices.Contains(active, tokens[0]), tokens[1:]
	}
	if holds, rest = operand(tokens[1:], active); tokens[0] == "!" {
		return !holds, rest
	}
	for first := rest; len(rest) > 0 && rest[0] == first[0] && strings.ContainsAny(rest[0], "&|"); {
		next, after := operand(rest[1:], active)
		holds, rest = holds && next || rest[0] == "|" && (holds || next), after
	}
	if len(rest) == 0 || rest[0] != ")" {
		return false, nil
	}
	return holds, rest[1:]
}

// platform detects the cloud platform by the variables that Spring Boot goes by.
func (w *walk) platform() string {
	if items := w.list("spring.main.cloud-platform"); len(items) > 0 {
		return property.Fold(items[0].Text)
	}
	for _, sign := range [][2]string{
		{"VCAP_APPLICATION", "cloudfoundry"}, {"VCAP_SERVICES", "cloudfoundry"}, {"DYNO", "heroku"}, {"HC_LANDSCAPE", "sap"},
		{"NOMAD_ALLOC_ID", "nomad"}, {"KUBERNETES_SERVICE_HOST", "kubernetes"}, {"WEBSITE_SITE_NAME", "azureappservice"},
	} {
		if os.Getenv(sign[0]) != "" {
			return sign[1]
		}
	}
	return "none"
}

// noteProfiles collects what a document includes. Content of one profile comes
// too late to choose others, and is refused if it tries.
func (w *walk) noteProfiles(keys control, specific bool) {
	if !specific {
		w.included = append(w.included, w.items(keys["spring.profiles.include"])...)
		return
	}
	for _, key := range []string{"active", "include", "default", "group"} {
		items := w.items(keys["spring.profiles."+key])
		if i := slices.IndexFunc(items, func(item *property.Property) bool { return !slices.Contains(w.Profiles, item.Text) }); i >= 0 {
			w.fail(items[i].Diagnose(errors.New("cannot activate a profile from the content of another; use spring.profiles.group in the base file")))
		}
	}
}

var (
	profileName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+@-]*$`)
	firstWord   = regexp.MustCompile(`^\S*\s?`) // The rest may be a secret from the next line.
)

// activeProfiles lists the profiles, weakest first, each followed by its group.
func (w *walk) activeProfiles() []string {
	var chosen []*property.Property
	for _, name := range w.req.Profiles {
		chosen = append(chosen, &property.Property{Text: name})
	}
	if len(chosen) == 0 {
		chosen = w.list("spring.profiles.active")
	}
	chosen = slices.Concat(w.included, w.list("spring.profiles.include"), chosen)
	if len(chosen) == 0 {
		chosen = w.list("spring.profiles.default")
	}
	if len(chosen) == 0 {
		chosen = []*property.Property{{Text: "default"}}
	}
	var profiles []string
	for len(chosen) > 0 {
		item := chosen[0]
		switch chosen = chosen[1:]; {
		case slices.Contains(profiles, item.Text):
		case !profileName.MatchString(item.Text):
			w.fail(item.Diagnose(fmt.Errorf("%q is not a profile name; write names with commas between them, and no quotes or @token@ of a build", firstWord.FindString(item.Text))))
		case len(profiles) == maxProfiles:
			w.fail(item.Diagnose(fmt.Errorf("passes the limit of %d active profiles", maxProfiles)))
			return nil
		default:
			profiles = append(profiles, item.Text)
			chosen = slices.Insert(chosen, 0, w.list("spring.profiles.group."+item.Text)...)
		}
	}
	return profiles
}
