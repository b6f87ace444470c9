package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
)

// binding types a key into a binding in YAML's block style.
func binding(key string) tree {
	return yml("spring.rabbitmq.topology.queues:\n- name: q\n  bindings:\n  - exchange: e\n    key: " + key + "\n")
}

func TestACommentMayStandForAnEmptyKey(t *testing.T) {
	for typed, want := range map[string]string{"# none for a fanout": "", "#none": "", `"" #`: "", "~ #": "", `"#"`: "#", "a.# #": "a.#"} {
		assert.Equal(t, want, binding(typed).load(t).Topology.Queues[0].Bindings[0].Key, typed)
	}
}

func TestASettingThatIsNotReadAsMeantGetsANotice(t *testing.T) {
	dotEnv := func() tree {
		return yml("spring.config.import: .env[.properties]").with(".env", "SPRING_RABBITMQ_VIRTUAL_HOST=hush")
	}
	for name, c := range map[string]struct {
		files tree
		want  string
	}{
		"variable in a file": {dotEnv(), ".env:1: SPRING_RABBITMQ_VIRTUAL_HOST: has no effect outside the environment; write spring.rabbitmq.virtual-host"},
		"variable in a tree": {
			yml("spring.config.import: configtree:s/").with("s/spring_rabbitmq_password", "hush"),
			"s/spring_rabbitmq_password: spring_rabbitmq_password: has no effect outside the environment; write spring.rabbitmq.password",
		},
		"also exported":    {dotEnv().with("$SPRING_RABBITMQ_VIRTUAL_HOST", "v"), ""},
		"in a placeholder": {dotEnv().with("application.properties", "spring.rabbitmq.virtual-host=${SPRING_RABBITMQ_VIRTUAL_HOST}"), ""},
		"comment": {
			yml("spring.rabbitmq.password: #hush"),
			"application.yml:1: spring.rabbitmq.password: is empty; in YAML, a value that starts with # needs quotes",
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, strings.Join(c.files.load(t).Notices(), "\n")) })
	}
}

func TestRefusals(t *testing.T) {
	queue := func(flow string) tree { return rabbit("topology.queues: [{" + flow + "}]") }
	for _, c := range []struct {
		files tree
		want  string
	}{
		{props("hots=a"), "application.properties:1: spring.rabbitmq.hots: is not a key; did you mean host?"},
		{props("listner.simple.prefetch=1"), "did you mean listener.simple.prefetch?"},
		{props("virtual.host=a"), "did you mean virtual-host?"},
		{props("ssl.enable=true"), "did you mean ssl.enabled?"},
		{props("listener.simple.acknowledgement-mode=none"), "did you mean listener.simple.acknowledge-mode?"},
		{tree{"$SPRING_RABBITMQ_PASWORD": "hush"}, "$SPRING_RABBITMQ_PASWORD: spring.rabbitmq.pasword: is not a key; did you mean password?"},
		{props("prefetch=1"), "wrong depth; did you mean listener.simple.prefetch?"},
		{props("listener.simple.max-attempts=1"), "wrong depth; did you mean listener.simple.retry.max-attempts?"},
		{props("listener.simple.template.mandatory=1"), "wrong depth; did you mean template.mandatory?"},
		{props("template.publisher-returns=1"), "wrong depth; did you mean publisher-returns?"},
		{props("topology.bindings[0].key=k"), "bindings go in the queue"},
		{yml("spring.listener.simple.prefetch: 1"), "did you mean spring.rabbitmq.listener.simple.prefetch?"},
		{yml("spring:\n  rabbitmq:\n  host: a"), "application.yml:3: spring.host: is at the wrong depth"},
		{yml("rabbitmq.username: a"), `config.Prefix("rabbitmq")`},
		{yml("rabbitmq.host: a\nspring.rabbitmq.dynamic: true"), `config.Prefix("rabbitmq")`},
		{yml("spring.rabitmq.host: a"), "is not under spring.rabbitmq"},
		{props("ssl=true"), "such as ssl.enabled"},
		{props("port=70000"), "port: must be a number from 1 to 65535"},
		{props("host=a,b"), "go in addresses"},
		{props("addresses=amqp://a,amqps://b"), "give them one scheme"},
		{props("listener.type=stream"), "use simple"},
		{props("listener.simple.concurrency=2-4"), "max-concurrency"},
		{props("listener.concurrency=0"), "spring.rabbitmq.listener.concurrency: must be positive"},
		{props("listener.simple.retry.max-retries=-1"), "from 0"},
		{props("listener.simple.retry.enabled=true", "listener.simple.retry.delays=1s"), ":2: spring.rabbitmq.listener.simple.retry.delays"},
		{props("template.send-timeout=0"), "must be positive"},
		{props("template.batch-size=10001"), "at most 10000"},

		{props("username=${a}", "x=1").with("application.yml", "a: ${b}\nb: ${a}"), "circular"},
		{props("username=@mq.user@"), "Maven"},
		{props("username=\xc1\xac"), "UTF-8"},
		{props("username=“u”"), "typographic quotes"},
		{rabbit("listener.named: {orders: {prefetch: 1}}"), `must be a list, with "- name: ..."`},
		{rabbit("listener.named: [{prefetch: 1}]"), "application.yml:1: spring.rabbitmq.listener.named[0].name: is required"},
		{rabbit("listener.named: [{name: a}, {name: a}]"), "listed twice"},
		{rabbit("listener.named: [{name: a, concurrency: 0}]"), "named[0].concurrency: must be positive"},
		{rabbit("topology.exchanges: [{name: e, type: topik}]"), "must be direct, topic"},
		{queue("name: q, durabel: true"), "did you mean durable?"},
		{queue("name: q, colour: red"), "not a key of this entry"},
		{queue("name: q, type: quorum, exclusive: true"), "cannot be exclusive"},
		{queue("name: q, durable: false, arguments: {x-queue-type: quorum}"), "cannot be transient"},
		{queue("name: q, arguments: [a]"), "must be a mapping"},
		{queue("name: " + strings.Repeat("é", 128)), "at most 255 bytes"},
		{queue("name: amq.q"), "reserves"},
		{queue("name: q, bindings: [{key: k}]"), "bindings[0].exchange: is required"},
		{binding("#"), "application.yml:5: spring.rabbitmq.topology.queues[0].bindings[0].key: is empty, since # starts a comment"},
		{binding("#.created"), "# starts a comment"},
		{binding("#  # everything\r\n- name: next"), "# starts a comment"},
		{yml("spring.config.activate.on-profiles: prod"), "would always apply; did you mean on-profile?"},
		{tree{"$SPRING_PROFILES_ACTIVE": "dev prod"}, "commas between them"},
		{tree{"$SPRING_APPLICATION_JSON": `'{"spring.rabbitmq.password": "hush"}'`}, "$SPRING_APPLICATION_JSON:1: is not valid JSON"},
		{yml("spring.config.import: none.yml"), "application.yml:1: spring.config.import: none.yml: file does not exist"},
		{yml("spring.config.import: vault://u:hush@h"), "vault: imports are not supported"},
		{yml("spring.config.activate.on-profile: a & b | c"), "parentheses"},
		{yml("spring.profiles.active: '@stage@'"), "not a profile name"},
		{yml("spring.profiles.active: a").with("application-a.yml", "spring.profiles.include: b"), "spring.profiles.group"},
		{yml(strings.Repeat("#", 4<<20+1)), "limit of 4 MB"},

		{props("password=a${hush}b"), `write a literal ${ as \${`},
		{props("password=ENC(hush)"), "encrypted"},
		{props("password：hush"), "not set off from its value"},
		{props("addresses=u:hush@h:x"), "address 1 needs a port"},
		{props("addresses=u:hush,x@h"), "write that comma as %2C"},
		{props("addresses=amqp://odd:1234,hush@h"), "address 1 seems to end at a comma"},
		{props("addresses=odd:1234,mid,hush@h"), "address 2 seems to end at a comma"},
		{props("addresses=u:p@ss,hush@h"), "comma inside its login"},
		{props("addresses=u:hush,a,b@h"), "a comma in a login is written %2C"},
		{yml("spring.rabbitmq:\n  username: u\n    password:hush"), "application.yml:2: spring.rabbitmq.username: has run together"},
		{yml("spring.rabbitmq:\n  username:\n    password:hush"), "username: has run together"},
		{yml("spring.rabbitmq:\n  password: hush\n    virtual-host:v"), "password: has run together"},
		{props(`virtual-host=v\`, "password=hush"), "virtual-host: has run together"},
		{props("template.exchange=e password=hush"), "exchange: has run together"},
		{props("ssl.key-store-passwordhush"), "key-store-password: is not set off"},
		{yml("spring.profiles.active: a\n  password:hush"), `"a " is not a profile name`},
		{yml("spring.config.import: HTTPS://u:hush@h"), "HTTPS: imports are not supported"},
		{yml("spring.config.import: optional:a.yml, ${UNSET}.yml"), "${UNSET} has no value"},
		{props("ssl.enabled=true", "ssl.key-store=MIIhush/x+y=="), "ssl.key-store: names no readable file"},
		{yml("shop.rabbitmq.addresses: a\nspring.rabbitmq.listener.simple.prefetch: 1"), "shop.rabbitmq.addresses: is not under"},
		{yml("shop.rabbitmq.host: a\nspring.rabbitmq.addresses: ${UNSET:}"), "shop.rabbitmq.host: is not under"},
		{props("listener.simplle.prefetch=1"), "did you mean listener.simple.prefetch?"},
		{props("listener.simple.max-prefetch=1"), "is not a key; did you mean"},
		{props("host=amqp://u:hush@h"), "go in addresses"},
		{props("port=${DB_PASSWORD}").with("$DB_PASSWORD", "hush"), "must be a number"},
		{rabbit("password: {hush}"), "takes one value"},
		{rabbit("ssl: {key-store-password: é1,hush, enabled: false}"), "application.yml:1: has a password that ends at a comma"},
		{yml("spring.ssl.bundle.jks.b.keystore: {password: a,hush}"), "has a password that ends at a comma"},
		{yml("spring.config.import: optional:configserver:http://u:a,hush@h"), "what follows the URL: file does not exist"},
		{rabbit("password:hush"), "not set off from its value"},
		{yml("spring.rabbitmq.password: *hush"), "application.yml:1: is not valid YAML"},
		{yml("spring.rabbitmq.password: !hush"), "put it in quotes"},
		{yml("spring.rabbitmq.password: &hush"), "put it in quotes"},
		{yml("spring.rabbitmq:\n  password:hush"), "takes keys below it"},
	} {
		t.Run(c.want, func(t *testing.T) {
			refusal := c.files.refusal(t)
			assert.Contains(t, refusal, c.want)
			assert.NotContains(t, refusal, "hush")
			assert.NotContains(t, refusal, "\n", "one mistake makes one problem")
		})
	}
}

func TestACommaMayFollowAPassword(t *testing.T) {
	for _, flow := range []string{"password: a,host: h", "password: a,ssl: {enabled: false}", "password: a, host: ", `password: "a",host: `} {
		requireValues(t, rabbit(flow).load(t), values{"password": "a"})
	}
}

func TestNoPieceOfAPasswordIsShownWhereverItIsTyped(t *testing.T) {
	for name, files := range map[string]tree{
		"in braces in an entry":   yml("spring.rabbitmq.topology.queues:\n- name: q\n  password: {Xq7}"),
		"in braces, repeated":     yml("spring.rabbitmq.password: {Xq7,Xq7}"),
		"a placeholder in a URL":  props("host=amqp://app:a${Xq7}b@broker"),
		"run into another key":    props("username=app password=a${Xq7}b"),
		"a URL for a bundle":      props("ssl.bundle=amqps://app:Xq7@broker"),
		"commas in an import":     yml("spring.config.import: configserver:https://app:a,Xq7,b@config"),
		"a slash in an import":    yml("spring.config.import: configserver:https://app:a,Xq7/b@config"),
		"a URL for an enum's key": props("address-shuffle-mode=amqps://app:Xq7@broker"),
	} {
		t.Run(name, func(t *testing.T) { assert.NotContains(t, files.refusal(t), "Xq7") })
	}
}

func TestAnIndexIsNamedAsItWasTyped(t *testing.T) {
	gaps := func(lines ...string) tree {
		return props(append(lines, "topology.queues[0].name=a", "topology.queues[5].name=b", "listener.named[4].name=c")...)
	}
	for want, files := range map[string]tree{
		"topology.queues[5].bindings[3].exchange: is required": gaps("topology.queues[5].bindings[3].key=k"),
		"topology.exchanges[7].name: is required":              gaps("topology.exchanges[7].type=topic"),
		"listener.named[9].name: is required":                  gaps("listener.named[9].prefetch=1"),
		"topology.queues[5].max-priority: must be at most":     gaps().with("$SPRING_RABBITMQ_TOPOLOGY_QUEUES_5_MAXPRIORITY", "900"),
		"topology.queues[5].bindings[2].exchange: is required": gaps().with("$SPRING_RABBITMQ_TOPOLOGY_QUEUES_5_BINDINGS_2_KEY", "k"),
	} {
		t.Run(want, func(t *testing.T) { assert.Contains(t, files.refusal(t), ": spring.rabbitmq."+want) })
	}
	_, err := friend.Of[config.Config]().ListenerFor(gaps().load(t), "c", func(l *config.Listener) { l.Concurrency = 0 })
	assert.EqualError(t, err, "spring.rabbitmq.listener.named[4].concurrency: must be positive, not 0")
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	lines := strings.Split(props("template.batch-size=0", "usernme=a", "port=x\\u001b[2J", "password=${NO_SUCH}").refusal(t), "\n")
	require.Len(t, lines, 4)
	for i, key := range []string{":1: spring.rabbitmq.template", ":2: spring.rabbitmq.usernme", ":3: spring.rabbitmq.port", ":4: spring.rabbitmq.password"} {
		assert.Contains(t, lines[i], key)
		assert.NotContains(t, lines[i], "\x1b")
	}
}

func TestPlaceholdersCannotFillMemory(t *testing.T) {
	files := yml("big: " + strings.Repeat("x", 1<<19) + "\nspring.rabbitmq.topology.queues:\n- name: q\n  arguments:\n    a:\n" + strings.Repeat("    - ${big}\n", 200))
	assert.Contains(t, files.refusal(t), "limit of 64 MB")
}

func TestApplicationKeysPass(t *testing.T) {
	for _, key := range []string{
		"exchange", "routingkey", "routing-key", "queue", "queue.name", "queues[0].name", "exchange.type", "enabled", "dlq.enabled", "sms.enabled",
		"first.host", "b.host", "mq.username", "host2", "order.routing-key", "direct.exchange", "listener.enabled", "listener.order.queue.name",
		"template.exchange.name", "template.routing-key-dlq", "management.port", "second.listener.simple.prefetch", "topic", "名前",
		"listener.mysimple.prefetch", "listener.simple2.concurrency", "listener.simple-eu.max-concurrency", "template2.mandatory",
	} {
		t.Run(key, func(t *testing.T) { assert.Equal(t, config.Default().Settings(), props(key+"=x").load(t).Settings()) })
	}
	assert.Equal(t, []string{"localhost:5672"}, yml("rabbitmq: {queue: q, exchange: e}").load(t).Addresses)
	for _, blank := range []string{`""`, "~", `"${UNSET:}"`} {
		assert.Equal(t, []string{"localhost:5672"}, yml("shop.rabbitmq.addresses: "+blank).load(t).Addresses)
	}
}

func TestValidateNamesTheKeyOfAValueFromCode(t *testing.T) {
	cfg := config.Default()
	require.NoError(t, cfg.Validate())
	cfg.Addresses, cfg.Listener.AcknowledgeMode, cfg.Template.MaxInFlight = []string{"h"}, "AUTO", 0
	cfg.Topology.Queues = []config.Queue{{Name: "q", Type: config.Classic}, {Name: "q", Type: config.Quorum}}
	for _, key := range []string{"addresses", "listener.simple.acknowledge-mode", "template.max-in-flight", "topology.queues[1].name"} {
		require.ErrorContains(t, cfg.Validate(), "spring.rabbitmq."+key+": ")
	}
	require.Error(t, new(config.Config).Validate())

	again := config.Queue{Name: "q", Bindings: []config.Binding{{Exchange: "unlisted"}}}
	require.NoError(t, config.Topology{Queues: []config.Queue{{Name: "q"}, again, config.AnonymousQueue()}}.Validate())
}

func TestATopologyAtTheTopLevelIsPointedOut(t *testing.T) {
	for text, noticed := range map[string]bool{
		"topology.queues: [{name: q, bindings: [{exchange: e}]}]": true,
		"topology.exchanges: [{name: e, type: topic}]":            true,
		"topology.queues: [{name: q, workers: 3}]":                false,
		"topology.queues: [a, b]":                                 false,
		"topology: {zone: a, queues: [{name: q}]}":                false,
		"topology: ring": false,
		"topology.queues: [{name: q}]\nspring.rabbitmq.template.exchange: ${topology.queues[0].name}": false,
	} {
		cfg := yml(text).load(t)
		assert.Empty(t, cfg.Topology)
		if noticed {
			assert.Regexp(t, `^\[application.yml:1: topology.*move it under spring.rabbitmq]$`, cfg.Notices())
		} else {
			assert.Empty(t, cfg.Notices(), text)
		}
	}
}

func TestATopologyKeepsItsLines(t *testing.T) {
	files := props("topology.queues[3].name=q", "topology.queues[3].bindings[0].routing-key=k").with("$SPRING_RABBITMQ_TOPOLOGY_QUEUES_3_BINDINGS_0_EXCHANGE", "e")
	sources := values{}
	for _, s := range files.load(t).Settings() {
		if key, ok := strings.CutPrefix(s.Key, "topology.queues[0]."); ok {
			sources[key] = s.Source
		}
	}
	assert.Equal(t, values{
		"name": "application.properties:1", "bindings[0].key": "application.properties:2",
		"bindings[0].exchange": "$SPRING_RABBITMQ_TOPOLOGY_QUEUES_3_BINDINGS_0_EXCHANGE",
	}, sources)

	refusal := props("host=a", "topology.exchanges[0].type=topic", "topology.exchanges[1].name=e", "topology.exchanges[1].type=x").refusal(t)
	assert.Contains(t, refusal, "application.properties:2: spring.rabbitmq.topology.exchanges[0].name: is required")
	assert.Contains(t, refusal, "application.properties:4: spring.rabbitmq.topology.exchanges[1].type: must be direct")
}
