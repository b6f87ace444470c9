package config_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
)

func BenchmarkLoad(b *testing.B) {
	for _, shape := range []struct{ name, file, head, each string }{
		{"queues", "application.yml", "spring.rabbitmq.topology.queues:\n", "  - {name: q%d, type: quorum, bindings: [{exchange: e, key: k%[1]d}]}\n"},
		{"listeners", "application.yml", "spring.rabbitmq.listener.named:\n", "  - {name: q%d, prefetch: 5, concurrency: 2}\n"},
		{"properties", "application.properties", "", "spring.rabbitmq.topology.queues[%d].name=q%[1]d\n"},
		{"placeholders", "application.properties", "", "spring.rabbitmq.topology.queues[%d].name=${app.q[%[1]d]}\napp.q[%[1]d]=q%[1]d\n"},
		{"own-keys", "application.yml", "spring.rabbitmq:\n", "  own%d: x\n"},
	} {
		for _, n := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/%d", shape.name, n), func(b *testing.B) {
				var text strings.Builder
				text.WriteString(shape.head)
				for i := range n {
					fmt.Fprintf(&text, shape.each, i)
				}
				tree{shape.file: text.String()}.enter(b)
				b.ReportAllocs()
				for b.Loop() {
					_, err := config.Load()
					require.NoError(b, err)
				}
			})
		}
	}
}

func TestALoadedConfigKeepsLittleMemory(t *testing.T) {
	const n = 3000
	for name, c := range map[string]struct {
		file, head, each string
		kept             uint64 // bytes for each line
	}{
		"deep keys":   {"application.properties", "", "k%d" + strings.Repeat(".a", 60) + "=v\n", 250},
		"nested YAML": {"application.yml", strings.Repeat("a.", 20) + "a:\n", "  k%d: v\n", 150},
		"queues": {
			"application.yml", "spring.rabbitmq.topology.queues:\n",
			"  - {name: q%d, type: quorum, bindings: [{exchange: e, key: k%[1]d}]}\n", 950,
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := []byte(c.head)
			for i := range n {
				text = fmt.Appendf(text, c.each, i)
			}
			tree{c.file: string(text)}.enter(t)
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			cfg, err := config.Load()
			require.NoError(t, err)
			runtime.GC()
			runtime.ReadMemStats(&after)
			require.Less(t, after.HeapAlloc, before.HeapAlloc+n*c.kept)
			runtime.KeepAlive(cfg)
		})
	}
}

// FuzzLoad checks that any file is either refused in printable lines, or gives a valid Config.
func FuzzLoad(f *testing.F) {
	f.Add("spring.rabbitmq: {addresses: 'amqps://u:p@h/v', listener: {named: [{name: a, retry.delays: [1s]}]}}", true)
	f.Add("spring:\n  profiles.active: a\n---\nspring:\n  profiles: a\n  rabbitmq:\n    <<: &x {host: '${h:x}'}", true)
	f.Add("spring.rabbitmq.topology.queues[0].name=q\nspring.rabbitmq.topology.queues[0].arguments[a.b][0]=1", false)
	f.Add("spring.rabbitmq[0]=a\nspring.rabbitmq..=b\nspring.rabbitmq.ssl[1].x=c\n[0]=d", false)
	f.Fuzz(func(t *testing.T, text string, isYAML bool) {
		if folded := strings.ToLower(text); strings.Contains(folded, "config") || strings.Contains(folded, "ssl") && strings.Contains(text, "/") {
			t.Skip("it could name files outside the test")
		}
		name := map[bool]string{true: "application.yml", false: "application.properties"}[isYAML]
		cfg, err := config.Load(config.FS(fstest.MapFS{name: {Data: []byte(text)}}))
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.NoError(t, cfg.Validate())
		require.NotEmpty(t, cfg.Settings())
	})
}
