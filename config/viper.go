package config

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cast"
	"github.com/spf13/viper"

	"github.com/springhare/springhare/config/internal/property"
)

const viperSource = "viper"

// Viper takes the settings from a service's own viper, with its flags and
// variables, in place of searching for files. Spring's variables still win.
func Viper(v *viper.Viper) Option { return func(o *options) { o.viper, o.nilViper = v, v == nil } }

func viperDocument(v *viper.Viper, prefix string) property.Document {
	if v == nil {
		return nil
	}
	keys := v.AllKeys()
	for _, spec := range rootSchema.specs { // AutomaticEnv answers for keys that AllKeys does not list.
		if key := prefix + "." + spec.name; spec.shape <= list && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	doc, source := property.Document{}, &property.Source{Name: viperSource}
	for _, key := range keys {
		doc = flatten(doc, source, property.Builder{}.Join(key), v.Get(key))
	}
	return doc
}

func flatten(doc property.Document, source *property.Source, path property.Builder, value any) property.Document {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
	case reflect.Map:
		for name, member := range v.Seq2() {
			doc = flatten(doc, source, path.Join(fmt.Sprint(name)), member.Interface())
		}
	case reflect.Slice:
		for i := range v.Len() {
			doc = flatten(doc, source, path.Item(i), v.Index(i).Interface())
		}
	case reflect.String:
		doc = doc.Append(path, property.Property{Source: source, Text: v.String(), Quoted: true})
	default:
		if t, ok := value.(time.Time); ok {
			value = t.Format(time.RFC3339Nano)
		}
		doc = doc.Append(path, property.Property{Source: source, Text: cast.ToString(value)})
	}
	return doc
}

// checkSubViper points out a key of Springhare's at the top of a viper that has nothing under the prefix.
func (r *reader) checkSubViper(p *property.Property, hasEndpoint bool) {
	const message = "is not under %s, as in a viper made with Sub; pass the whole viper, and any other prefix with config.Prefix"
	if f, _ := rootSchema.match(p.Path, false); f != nil && f.isEndpoint() && !hasEndpoint {
		r.refusef(p, message+", or set %[1]s.host if localhost is meant", r.prefix)
	} else if f != nil {
		r.notef(p, message, r.prefix)
	}
}
