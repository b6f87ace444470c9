package discover

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/profile"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
)

// MaxProfiles is the limit on active profiles.
const MaxProfiles = 100

// control holds the keys of one document that steer loading, by canonical name.
type control map[string][]*property.Property

var controlKey = regexp.MustCompile(`^spring\.(profiles\.group\b|(profiles|config).*)`)

func controlKeys(doc property.Document) control {
	keys, spring := control{}, property.ParsePath("spring")
	for _, p := range doc {
		if _, ok := p.Path.CutPrefix(spring); !ok {
			continue
		}
		if key := controlKey.FindString(p.Path.Head().Canonical()); key != "" {
			keys[key] = append(keys[key], p)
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
		matches, err := profile.Matches(gate.Text, w.Profiles)
		if err != nil {
			w.fail(gate.From.Diagnose(err))
		}
		active = active || matches && w.Profiles != nil
	}
	return active || len(gates) == 0, len(gates) > 0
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
		if i := slices.IndexFunc(items, func(item store.Item) bool { return !slices.Contains(w.Profiles, item.Text) }); i >= 0 {
			w.fail(items[i].From.Diagnose(errors.New("cannot activate a profile from the content of another; use spring.profiles.group in the base file")))
		}
	}
}

var (
	profileName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+@-]*$`)
	firstWord   = regexp.MustCompile(`^\S*\s?`) // The rest may be a secret from the next line.
)

// activeProfiles lists the profiles, weakest first, each followed by its group.
func (w *walk) activeProfiles() []string {
	var chosen []store.Item
	for _, name := range w.req.Profiles {
		chosen = append(chosen, store.Item{Text: name, From: &property.Property{}})
	}
	if len(chosen) == 0 {
		chosen = w.list("spring.profiles.active")
	}
	chosen = slices.Concat(w.included, w.list("spring.profiles.include"), chosen)
	if len(chosen) == 0 {
		chosen = w.list("spring.profiles.default")
	}
	if len(chosen) == 0 {
		chosen = []store.Item{{Text: "default", From: &property.Property{}}}
	}
	var profiles []string
	for len(chosen) > 0 {
		item := chosen[0]
		switch chosen = chosen[1:]; {
		case slices.Contains(profiles, item.Text):
		case !profileName.MatchString(item.Text):
			w.fail(item.From.Diagnose(fmt.Errorf("%q is not a profile name; write names with commas between them, and no quotes or @token@ of a build", firstWord.FindString(item.Text))))
		case len(profiles) == MaxProfiles:
			w.fail(item.From.Diagnose(fmt.Errorf("passes the limit of %d active profiles", MaxProfiles)))
			return nil
		default:
			profiles = append(profiles, item.Text)
			chosen = slices.Insert(chosen, 0, w.list("spring.profiles.group."+item.Text)...)
		}
	}
	return profiles
}
