package codec

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	goccyv2 "github.com/goccy/go-json/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var typeCount = flag.Uint64("types", 250, "how many types to compare the JSON decoders on, with 40 documents each")

// compareJSON decodes all of the documents before it compares any, so that it finds values that share memory.
func compareJSON(t *testing.T, target reflect.Type, documents ...string) {
	t.Helper()
	values, errs := make([]any, len(documents)), make([]error, len(documents))
	for i, document := range documents {
		values[i] = reflect.New(target).Interface()
		errs[i] = JSON.Unmarshal([]byte(document), values[i])
	}
	for i, document := range documents {
		want := reflect.New(target).Interface()
		wantErr := json.Unmarshal([]byte(document), want)
		wantText, _ := json.Marshal(want) // which tells -0 from 0, and lets NaN equal itself
		text, _ := json.Marshal(values[i])
		if !reflect.DeepEqual(wantErr, errs[i]) || string(text) != string(wantText) || (text != nil && !reflect.DeepEqual(want, values[i])) {
			t.Errorf("%#q as %v gives %s, %v, and not %s, %v", document, target, text, errs[i], wantText, wantErr)
			return
		}
	}
}

func TestJSONIsReadAsTheStandardDecoderReadsIt(t *testing.T) {
	var fast uint64
	for seed := range *typeCount {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		target, documents := g.goType(1+g.IntN(3)), make([]string, 40)
		for i := range documents {
			documents[i] = g.document(target)
			if decodesAlike(target) && goccyv2.Unmarshal([]byte(documents[i]), reflect.New(target).Interface(), strict) == nil {
				fast++
			}
		}
		compareJSON(t, target, documents...)
	}
	t.Logf("go-json read %d documents", fast)
	assert.Greater(t, fast, *typeCount*10, "too few documents reach go-json to test it")
}

func TestJSONThatFasterDecodersMisread(t *testing.T) {
	compareJSON(t, reflect.TypeFor[map[string][]*float32](), `{"a":[7.038531e-26]}`, `{"a":[3.4028235e38]}`)
	compareJSON(t, reflect.TypeFor[struct{ N json.Number }](), `{"n":4}`, `{"n":"x"}`)
	compareJSON(t, reflect.TypeFor[struct{ A []int }](), `{"a":[1],"a":[],"a":[null]}`, `{"A":[1],"a":[],"\u0041":[null]}`)
	compareJSON(t, reflect.TypeFor[uint64](), `27670116110564327424`)
	compareJSON(t, reflect.TypeFor[float64](), `-0`)
	for _, depth := range []int{10_001, 200_000} {
		arrays, objects := strings.Repeat("[", depth)+strings.Repeat("]", depth), strings.Repeat(`{"next":`, depth)+"null"+strings.Repeat("}", depth)
		compareJSON(t, anyType, arrays, objects)
		compareJSON(t, reflect.TypeFor[tree](), `{"other":`+arrays+`}`, objects)
	}
}

func TestJSONKeepsWhatTheTargetHolds(t *testing.T) {
	got := Left{Name: "default"}
	require.NoError(t, JSON.Unmarshal([]byte(`{"id":1,"id":2}`), &got))
	assert.Equal(t, Left{ID: 2, Name: "default"}, got)
}
