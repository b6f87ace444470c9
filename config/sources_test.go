package config_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
)

func user(name string) string { return "spring.rabbitmq.username: " + name + "\n" }

func is(name string) values { return values{"username": name} }

func TestNothingConfiguredIsTheDefault(t *testing.T) {
	cfg := tree{}.load(t)
	assert.Equal(t, config.Default().Settings(), cfg.Settings())
	assert.Equal(t, config.Default().Template, cfg.Template)
	assert.Empty(t, cfg.Notices())
}

func TestEachSourceBeatsThoseBeforeIt(t *testing.T) {
	order := []string{
		"fs:application.yml", "fs:config/application.yml", "fs:application-a.yml",
		"application.yaml", "application.yml", "application.properties", "config/application.yml", "config/x/application.yml",
		"application-a.yml", "config/application-a.yml", "application-b.properties",
		"$SPRING_RABBITMQ_USER_NAME", "$SPRING_RABBITMQ_USERNAME", "$SPRING_APPLICATION_JSON",
	}
	files, packaged := tree{}, fstest.MapFS{}
	for _, source := range order {
		switch {
		case source[:3] == "fs:":
			packaged[source[3:]] = &fstest.MapFile{Data: []byte(user(source))}
		case source == "$SPRING_APPLICATION_JSON":
			files[source] = `{"spring":{"rabbitmq.username":"` + source + `"}}`
		case source[0] == '$':
			files[source] = source
		default:
			files[source] = user(source)
		}
		t.Run(source, func(t *testing.T) {
			assert.Equal(t, source, files.load(t, config.FS(packaged), config.Profiles("a,b")).Username)
		})
	}
}

func TestProfiles(t *testing.T) {
	gated := func(gate, name string) string {
		return "---\nspring.config.activate.on-profile: " + gate + "\n" + user(name)
	}
	loadCases{
		"default":         {yml(user("base")).with("application-default.yml", user("d")), is("d")},
		"renamed default": {yml("spring.profiles.default: x").with("application-x.yml", user("x")), is("x")},
		"from the environment": {
			yml("spring.profiles.active: a\n"+gated("a", "a")+gated("b", "b")).with("$SPRING_PROFILES_ACTIVE", "b"), is("b"),
		},
		"from a placeholder": {yml("spring.profiles.active: ${STAGE:a}\n" + gated("a", "a")), is("a")},
		"expression":         {yml("spring.profiles.active: [a, b]\n" + gated("a & !c", "yes") + gated(`"!a | c"`, "no")), is("yes")},
		"any of a list":      {yml("spring.profiles.active: b\n" + gated("[a, b]", "yes")), is("yes")},
		"older gate":         {yml("spring.profiles.active: b\n---\nspring.profiles: b\n" + user("b") + "---\nspring.profiles: c\n" + user("c")), is("b")},
		"active beats included": {
			yml("spring.profiles: {active: a, include: i}").with("application-a.yml", user("a")).
				with("application-i.yml", user("i")+"spring.rabbitmq.virtual-host: i"),
			values{"username": "a", "virtual-host": "i"},
		},
		"circular group": {yml("spring.profiles: {active: a, group: {a: [b], b: a}}").with("application-b.yml", user("b")), is("b")},
		"properties documents": {
			tree{"application.properties": user("base") + "#---\nspring.config.activate.on-profile=x\n" + user("x")}, is("base"),
		},
		"cloud platform": {
			yml("spring.main.cloud-platform: heroku\n---\nspring.config.activate.on-cloud-platform: heroku\n" + user("h") +
				"---\nspring.config.activate.on-cloud-platform: kubernetes\n" + user("k")), is("h"),
		},
		"a profile naming itself": {yml("spring.profiles.active: a").with("application-a.yml", "spring.profiles.active: a\n"+user("a")), is("a")},
		"a list is replaced whole": {
			yml("spring.rabbitmq.addresses: [a, b]\n---\nspring.rabbitmq.addresses: [c]"), values{"addresses": "[c:5672]"},
		},
	}.run(t)
}

func TestImports(t *testing.T) {
	imports := func(what string) tree { return yml(user("base") + "spring.config.import: " + what) }
	loadCases{
		"beats the importer": {imports("more.yml").with("more.yml", user("more")), is("more")},
		"beside the importer": {
			tree{"config/application.yml": "spring.config.import: more.yml", "config/more.yml": user("more")}, is("more"),
		},
		"optional": {imports("optional:none.yml, optional:configtree:none/, optional:configserver:http://x"), is("base")},
		"optional, with an unset placeholder": {
			imports("optional:configserver:${UNSET}, optional:file:${UNSET}/a.yml, more.yml").with("more.yml", user("more")), is("more"),
		},
		"circular":       {imports("more.yml").with("more.yml", user("more")+"spring.config.import: application.yml"), is("more")},
		"classpath":      {imports("classpath:/more.yml").with("more.yml", user("more")), is("more")},
		"profile file":   {imports("more.yml").with("more.yml", "").with("more-default.yml", user("d")), is("d")},
		"wildcard":       {imports("file:etc/*/mq.yml").with("etc/a/mq.yml", user("a")).with("etc/b/mq.yml", user("b")), is("b")},
		"format hint":    {yml(user("${WHO}")+"spring.config.import: file:.env[.properties]").with(".env", "WHO=dot"), is("dot")},
		"tree of names":  {imports("configtree:s/").with("s/spring.rabbitmq.username", "a${b}\n"), is("a${b}")},
		"tree of dirs":   {imports("configtree:s/*/").with("s/one/spring/rabbitmq/username", "deep").with("s/one/..data/x", ""), is("deep")},
		"other name":     {tree{"mq.yml": user("mq"), "$SPRING_CONFIG_NAME": "mq"}, is("mq")},
		"other location": {yml(user("base")).with("etc/application.yml", "").with("$SPRING_CONFIG_LOCATION", "etc/"), is("guest")},
		"added location": {yml(user("base")).with("x.yml", user("x")).with("$SPRING_CONFIG_ADDITIONAL_LOCATION", "x.yml"), is("x")},
	}.run(t)
}

func TestEnvironment(t *testing.T) {
	loadCases{
		"indexed addresses": {
			rabbit("addresses: [a, b, c]").with("$SPRING_RABBITMQ_ADDRESSES_0", "x").with("$SPRING_RABBITMQ_ADDRESSES_1", "y:1"),
			values{"addresses": "[x:5672 y:1]"},
		},
		"one key of an entry": {
			rabbit("listener.named: [{name: a, prefetch: 2}]").with("$SPRING_RABBITMQ_LISTENER_NAMED_0_MAX_DELIVERIES", "3"),
			values{"listener.named[0].name": "a", "listener.named[0].prefetch": "2", "listener.named[0].max-deliveries": "3"},
		},
		"profile in lower case":     {tree{"$spring_profiles_active": "p", "application-p.yml": user("p")}, is("p")},
		"name in mixed case":        {tree{"$Spring_Config_Name": "mq", "mq.yml": user("mq")}, is("mq")},
		"JSON in lower case":        {tree{"$spring_application_json": `{"spring.rabbitmq.username": "j"}`}, is("j")},
		"placeholder in lower case": {yml(user("${app.who}")).with("$app_who", "env"), is("env")},
		"dotted name":               {tree{"$spring.rabbitmq.virtual-host": "v"}, values{"virtual-host": "v"}},
		"empty":                     {tree{"$SPRING_RABBITMQ_PASSWORD": ""}, values{"password": ""}},
		"hides a placeholder":       {rabbit(`password: "${UNSET}"`).with("$SPRING_RABBITMQ_PASSWORD", "p"), values{"password": "p"}},
		"seen by placeholders":      {yml("app.who: file\n"+user("${app.who}")).with("$APP_WHO", "env"), is("env")},
		"a placeholder's own":       {rabbit(`addresses: "${SPRING_RABBITMQ_ADDRESS}"`).with("$SPRING_RABBITMQ_ADDRESS", "h"), values{"addresses": "[h:5672]"}},
	}.run(t)
}

func TestOptions(t *testing.T) {
	files := tree{"application.yml": user("base"), "etc/mq.yml": user("mq"), "etc/mq-p.yml": user("p"), "etc/application.yml": user("etc")}
	assert.Equal(t, "mq", files.load(t, config.File("etc/mq.yml")).Username)
	assert.Equal(t, "p", files.load(t, config.File("etc/mq.yml"), config.Profiles("p")).Username)
	assert.Equal(t, "etc", files.load(t, config.Dir("etc")).Username)
	packaged := fstest.MapFS{"res/mq.yml": {Data: []byte(user("fs"))}}
	assert.Equal(t, "fs", files.load(t, config.FS(packaged), config.File("res/mq.yml")).Username)

	for _, opt := range []config.Option{config.File("none.yml"), config.Dir("none")} {
		_, err := config.Load(opt)
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	assert.Contains(t, tree{}.refusal(t, config.FS(packaged)), "fs.Sub")
}

func TestPrefixSeparatesBrokers(t *testing.T) {
	files := rabbit("host: one, audit: {host: two}").with("$SPRING_RABBITMQ_AUDIT_PORT", "2")
	assert.Equal(t, []string{"one:5672"}, files.load(t).Addresses)
	assert.Equal(t, []string{"two:2"}, files.load(t, config.Prefix("spring.rabbitmq.audit")).Addresses)
	assert.Contains(t, files.refusal(t, config.Prefix("audti")), "audti: is the prefix, but")
}

func TestSettingsNameTheirSource(t *testing.T) {
	sources := map[string]string{}
	for _, s := range props("host=h", "username=u").with("$SPRING_RABBITMQ_PASSWORD", "p").load(t).Settings() {
		sources[s.Key] = s.Source
	}
	assert.Subset(t, sources, map[string]string{
		"addresses": "application.properties:1", "username": "application.properties:2", "password": "$SPRING_RABBITMQ_PASSWORD", "dynamic": "",
	})
}
