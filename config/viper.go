package config

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/spf13/cast"
	"github.com/spf13/viper"

	"github.com/springhare/springhare/config/internal/property"
)

const viperSource = "viper"

// Viper takes the settings from a service's own viper, with its flags and
// variables, in place of searching for files. Spring's variables still win.
func Viper(v *viper.Viper) Option { return func(o *options) { o.viper = v } }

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
	doc := property.Document{}
	for _, key := range keys {
		doc = flatten(doc, property.ParsePath(key), v.Get(key))
	}
	return doc
}

func flatten(doc property.Document, path property.Path, value any) property.Document {
	p := &property.Property{Source: &property.Source{Name: viperSource}, Path: path, Text: cast.ToString(value)}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
		return doc
	case reflect.Map:
		for name, member := range v.Seq2() {
			doc = flatten(doc, path.Join(fmt.Sprint(name)), member.Interface())
		}
		return doc
	case reflect.Slice:
		for i := range v.Len() {
			doc = flatten(doc, path.Item(i), v.Index(i).Interface())
		}
		return doc
	case reflect.String:
		p.Text, p.Quoted = v.String(), true
	default:
		p.Converted = true
	}
	return append(doc, p)
}
