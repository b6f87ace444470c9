package codec

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json/jsontext"
	"github.com/google/uuid"
)

// These keep the bytes that they are given, as they can with encoding/json.
type (
	keepsJSON struct{ Got []byte }
	keepsText struct{ Got []byte }
)

func (k *keepsJSON) UnmarshalJSON(b []byte) error { k.Got = b; return nil }
func (k *keepsText) UnmarshalText(b []byte) error { k.Got = b; return nil }

// These are enumerations, which have nowhere to keep bytes.
type (
	jsonEnum string
	textEnum uint8
)

func (e *jsonEnum) UnmarshalJSON(b []byte) error { *e = jsonEnum(b); return nil }
func (e *textEnum) UnmarshalText(b []byte) error { *e = textEnum(len(b) + 1); return nil }

// streams has a method that the standard decoder does not call.
type streams int

func (*streams) UnmarshalJSONFrom(d *jsontext.Decoder) error { return d.SkipValue() }

// What reflect cannot build: named, recursive and embedded types.
type (
	word string
	tree struct {
		K    int
		Sub  []tree
		Next *tree
	}
	Left struct {
		ID   int
		Name string `json:"name"`
	}
	Right struct {
		ID   string
		Kind bool
	}
	hidden   struct{ Sku string }
	siblings struct {
		Left
		*Right
		Name float64
	}
	unexported struct {
		*hidden
		Left
		word //nolint:unused // no decoder may fill it
	}
	promoted struct {
		time.Time
		K int
	}
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	anyType    = reflect.TypeFor[any]()
	plainTypes = append(typesOf(false, "", 0, 0.0, int64(0), uint64(0), tree{}), anyType)
	rareTypes  = append(typesOf(int8(0), int16(0), int32(0), uint8(0), uint16(0), uint32(0), uintptr(0), float32(0), word(""), []byte{}, [2]byte{},
		json.Number(""), json.RawMessage{}, time.Time{}, time.Second, netip.Addr{}, keepsJSON{}, keepsText{}, jsonEnum(""), textEnum(0), uuid.UUID{}, streams(0),
		siblings{}, unexported{}, promoted{}, complex64(0)), reflect.TypeFor[error]())
	keyTypes  = typesOf("", "", "", word(""), 0, uint8(0), netip.Addr{}, jsonEnum(""), textEnum(0), uuid.UUID{}, time.Time{}, 0.0, false)
	jsonTypes = typesOf(false, "", 0, 0.0, []any{}, map[string]any{})

	names      = strings.Fields("id k name sku user_id userId a-b größe Σς 名前 $ref a.b b c d e f g h i j " + strings.Repeat("long", 17))
	oddNames   = []string{"", "-", "ID", "F0", "a b", "a'b", "'q'", `a\b`, "<a>", "€"}
	tagOptions = strings.Fields(", ,omitempty ,omitzero ,string ,string ,inline ,embed ,unknown ,case:strict ,case:ignore ,format:hex ,format:unix ,other ,omitEmpty")

	numbers = strings.Fields(`0 -0 -1 127 128 -129 256 32768 65536 2147483648 -2147483649 4294967296 7090423692 9007199254740993
		9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616
		27670116110564327424 1.0 1E+2 -0.0 0e0 7.038531e-26 3.4028235e38 1.8e308 5e-324 2e-324 2.2250738585072011e-308
		1.00000000000000011102230246251565404236316680908203126 0e99999999999999999999`)
	letters = strings.Fields(`a Z é 😀 \n \" \\ \/ \u0000 \u00e9 \ud83d\ude00 \ud83d \ude00 < { ] , abcdefghijklmnopqrstuvwxyz01234 ` + "\x7f \xff")
	samples = map[reflect.Type][]string{
		reflect.TypeFor[time.Time](): strings.Fields(`"2024-02-29T10:00:00Z" "2024-02-29T10:00:00.123456789123+01:00" "2024-02-29T1:00:00,5Z"
			"2023-02-29T10:00:00Z" "2024-02-29T10:00:00+00:00" "2024-02-29T10:00:00+24:00" ""`),
		reflect.TypeFor[netip.Addr]():  strings.Fields(`"::1" "\u003a:1" "" "x"`),
		reflect.TypeFor[uuid.UUID]():   strings.Fields(`"6ba7b810-9dad-11d1-80b4-00c04fd430c8" "" [1]`),
		reflect.TypeFor[json.Number](): strings.Fields(`1.50 "7" "x"`),
		reflect.TypeFor[[]byte]():      strings.Fields(`"" "YQ==" "YQ" "YW\nJj" "\/\/8=" "YR==" "-_8=" "YQ==YQ==" [1,2] []`),
	}
)

// generator makes Go types, and JSON documents that mostly fit them.
type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }
func (g generator) oneIn(n int) bool       { return g.IntN(n) == 0 }

func (g generator) goType(depth int) reflect.Type {
	if depth == 0 || g.oneIn(4) {
		return pick(g, pick(g, plainTypes, rareTypes)...)
	}
	switch g.IntN(8) {
	case 0:
		return reflect.SliceOf(g.goType(depth - 1))
	case 1:
		return reflect.PointerTo(g.goType(depth - 1))
	case 2:
		return reflect.ArrayOf(g.IntN(3), g.goType(depth-1))
	case 3:
		return reflect.MapOf(pick(g, keyTypes...), g.goType(depth-1))
	}
	fields := make([]reflect.StructField, pick(g, 0, 1, 1, 2, 2, 3, 3, 20/depth/depth))
	for i, name := range g.Perm(len(names))[:len(fields)] {
		tag := names[name]
		if g.oneIn(6) {
			tag = pick(g, oddNames...)
		}
		if g.oneIn(5) {
			tag = pick(g, tag, "") + pick(g, tagOptions...)
		}
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: g.goType(depth - 1), Tag: reflect.StructTag("json:" + strconv.Quote(tag))}
		if embedded := fields[i].Type; embedded.Kind() == reflect.Struct && embedded.Name() == "" && embedded.Size() > 8 && g.oneIn(2) {
			fields[i].Anonymous, fields[i].Tag = true, pick(g, "", "", fields[i].Tag)
		}
	}
	return reflect.StructOf(fields)
}

// document returns a value, which is sometimes damaged or cut short.
func (g generator) document(t reflect.Type) string {
	text := g.value(t, 0)
	if at := g.IntN(len(text)); g.oneIn(6) {
		return text[:at] + pick(g, strings.Split(" ,0\"\\\x00\n-.}]e", "")...) + text[min(len(text), at+pick(g, 0, 1, len(text))):]
	}
	return text
}

func (g generator) value(t reflect.Type, depth int) string {
	if g.oneIn(12) || depth > 5 {
		return "null"
	}
	if g.oneIn(40) || t.Kind() == reflect.Interface || t == reflect.TypeFor[keepsJSON]() || t == reflect.TypeFor[json.RawMessage]() {
		t = pick(g, jsonTypes...)
	}
	switch kind := t.Kind(); {
	case samples[t] != nil:
		return pick(g, samples[t]...)
	case kind == reflect.Bool:
		return pick(g, "true", "false")
	case kind == reflect.String, t == reflect.TypeFor[keepsText](), t == reflect.TypeFor[textEnum]():
		return g.text()
	case kind == reflect.Float32, kind == reflect.Float64:
		return pick(g, g.number(), fmt.Sprintf("%d.%de%d", g.IntN(1000), g.digits(), g.IntN(80)-45), fmt.Sprintf("-%d.%d", g.digits(), g.digits()))
	case kind == reflect.Pointer:
		return g.value(t.Elem(), depth)
	case kind == reflect.Slice, kind == reflect.Array:
		return "[" + g.list(depth, func() string { return g.value(t.Elem(), depth+1) }) + "]"
	case kind == reflect.Map:
		return "{" + g.list(depth, func() string {
			return pick(g, g.text(), `"`+pick(g, g.number(), g.number(), "1", "01", "+1", `\u0031`, "::1", "true")+`"`) + ":" + g.value(t.Elem(), depth+1)
		}) + "}"
	case kind == reflect.Struct:
		return "{" + g.list(depth, func() string { return g.member(reflect.VisibleFields(t), depth+1) }) + "}"
	}
	return g.number()
}

func (g generator) list(depth int, item func() string) string {
	items := make([]string, g.IntN(4))
	if depth < 2 && g.oneIn(100) {
		items = make([]string, 60+g.IntN(10))
	}
	for i := range items {
		items[i] = pick(g, "", "", " ", "\n\t\r") + item() + pick(g, "", "", " ")
	}
	return strings.Join(items, ",")
}

func (g generator) member(fields []reflect.StructField, depth int) string {
	if len(fields) == 0 || g.oneIn(8) {
		return pick(g, g.text(), `"K"`) + ":" + g.value(anyType, depth)
	}
	field := pick(g, fields...)
	name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" || g.oneIn(10) {
		name = field.Name
	}
	if g.oneIn(3) {
		name = pick(g, strings.ToUpper(name), strings.ToLower(name), name+pick(g, "x", "_", `\u0000`), fmt.Sprintf(`\u%04x%s`, name[0], name[1:]),
			strings.NewReplacer("k", "\u212a", "s", "ſ", "i", "İ", "_", "", "-", "").Replace(name))
	}
	value := g.value(field.Type, depth)
	if option == "string" && !g.oneIn(8) {
		value = strconv.Quote(pick(g, value, value, value, "01", " 1", "+1", "0x1", "1_0", "NaN", ""))
	}
	return `"` + name + pick(g, `":`, `" : `) + value
}

func (g generator) digits() uint64 { return g.Uint64() >> g.IntN(64) }

func (g generator) number() string {
	return pick(g, pick(g, numbers...), fmt.Sprint(g.digits()), fmt.Sprint(g.IntN(100)), fmt.Sprint(g.IntN(100)))
}

func (g generator) text() (text string) {
	for range g.IntN(4) {
		text += pick(g, letters...)
	}
	return `"` + text + `"`
}
