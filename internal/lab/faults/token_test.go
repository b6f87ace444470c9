package faults_test

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

var (
	signingKey = []byte(rand.Text() + rand.Text())
	base64URL  = base64.RawURLEncoding.EncodeToString
)

// tokenOptions make a node accept tokens beside passwords.
func tokenOptions() []broker.Option {
	return []broker.Option{
		broker.Plugins("rabbitmq_auth_backend_oauth2"),
		broker.Conf("auth_backends.1 = internal", "auth_backends.2 = rabbit_auth_backend_oauth2"),
		broker.Advanced(`[{rabbitmq_auth_backend_oauth2, [{resource_server_id, <<"rabbitmq">>}, {key_config, [{signing_keys,
			#{<<"test">> => {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"` + base64URL(signingKey) + `">>}}}}]}]}].`),
	}
}

func token(expires time.Time) config.Secret {
	claims := fmt.Appendf(nil, `{"sub":"service","aud":["rabbitmq"],"exp":%d,
		"scope":["rabbitmq.configure:*/*","rabbitmq.read:*/*","rabbitmq.write:*/*"]}`, expires.Unix())
	signed := base64URL([]byte(`{"alg":"HS256","typ":"JWT","kid":"test"}`)) + "." + base64URL(claims)
	mac := hmac.New(sha256.New, signingKey)
	mac.Write([]byte(signed))
	return config.Secret(signed + "." + base64URL(mac.Sum(nil)))
}

func tokenRenewal(s *scenario) {
	// The broker is told a later expiry than the application, which leaves room for a busy machine.
	const told, life = time.Second, 6 * time.Second
	renewing := s.Run(s.Build(s.Config(classic), framework.Credentials(func(context.Context) (framework.Login, error) {
		return framework.Login{Username: "service", Password: token(time.Now().Add(life)), Expires: time.Now().Add(told)}, nil
	})), s.worker(nil))

	// A younger token that is not renewed shows when the first ones have expired.
	control := s.Start(fmt.Sprintf("username: service\npassword: %s", string(token(time.Now().Add(life)))))
	testapp.Until(s.t, func() bool {
		time.Sleep(200 * time.Millisecond)
		s.send(renewing, 1)
		err := byDeadline(s.t, time.Second, func(ctx context.Context) error {
			_, err := control.Template().Admin().Purge(ctx, "absent")
			return err
		})
		return strings.Contains(fmt.Sprint(err, control.Health()), "expired")
	}, "the broker to turn down an expired token")

	require.NoError(s.t, renewing.Listen(s.worker(nil, listener.Name("late")))) // new channels are checked afresh
	require.NoError(s.t, renewing.Template().Send(s.t.Context(), "amq.fanout", "", nil, template.Mandatory(false)))
	s.send(renewing, 10)
	assert.Zero(s.t, s.awaitAllHandled().duplicates)
	assert.Zero(s.t, reconnects(renewing))
}
