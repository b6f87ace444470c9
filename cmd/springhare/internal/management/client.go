package management

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	requestTimeout = time.Minute
	maxAnswer      = 256 << 20
)

// Client reads one vhost. It changes nothing.
type Client struct {
	base  string
	login *url.Userinfo
	vhost string
}

// New returns a client for the API at address. It logs in as address says, or else with login.
func New(address string, login *url.Userinfo, vhost string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, errors.New("the management address must be an http:// or https:// URL") // err would show the password
	}
	if u.User != nil {
		login = u.User
	}
	base := url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/api")}
	return &Client{base: base.String(), login: login, vhost: vhost}, nil
}

// Vhost is the state of a vhost.
type Vhost struct {
	Exchanges                  []Exchange
	Queues                     []Queue
	Bindings                   []Binding
	Policies, OperatorPolicies []Policy
}

// Vhost reads the vhost.
func (c *Client) Vhost(ctx context.Context) (*Vhost, error) {
	var v Vhost
	in := url.PathEscape(c.vhost) + "?disable_stats=true"
	for _, part := range []struct {
		path string
		into any
	}{
		{"exchanges/" + in, &v.Exchanges}, {"queues/" + in, &v.Queues}, {"bindings/" + in, &v.Bindings},
		// Asking for one vhost's policies would need the tag policymaker.
		{"policies", &v.Policies}, {"operator-policies", &v.OperatorPolicies},
	} {
		if err := c.get(ctx, part.path, part.into); err != nil {
			return nil, err
		}
	}
	elsewhere := func(p Policy) bool { return p.Vhost != c.vhost }
	v.Policies, v.OperatorPolicies = slices.DeleteFunc(v.Policies, elsewhere), slices.DeleteFunc(v.OperatorPolicies, elsewhere)
	return &v, nil
}

// ActiveConsumers returns the tag of a consumer that is being sent messages, for each queue that has one.
func (c *Client) ActiveConsumers(ctx context.Context) (map[string]string, error) {
	var consumers []struct {
		Tag    string `json:"consumer_tag"`
		Active bool
		Queue  struct{ Name string }
	}
	err := c.get(ctx, "consumers/"+url.PathEscape(c.vhost), &consumers)
	active := map[string]string{}
	for _, consumer := range consumers {
		if consumer.Active {
			active[consumer.Queue.Name] = consumer.Tag
		}
	}
	return active, err
}

// DeadLettering returns how many messages each quorum queue has yet to dead-letter, as of some seconds ago.
func (c *Client) DeadLettering(ctx context.Context) (map[string]int, error) {
	var queues []struct {
		Name     string
		Messages int `json:"messages_dlx"`
	}
	err := c.get(ctx, "queues/"+url.PathEscape(c.vhost)+"?columns=name,messages_dlx", &queues)
	counts := map[string]int{}
	for _, q := range queues {
		if q.Messages > 0 {
			counts[q.Name] = q.Messages
		}
	}
	return counts, err
}

func (c *Client) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/api/"+path, nil)
	if err != nil {
		return err
	}
	password, _ := c.login.Password()
	request.SetBasicAuth(c.login.Username(), password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("management API: %w", err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
		decoder.UseNumber()
		err = decoder.Decode(into)
	case http.StatusUnauthorized:
		err = fmt.Errorf("%s: the user %q needs the tag management, and access to the virtual host", response.Status, c.login.Username())
	default:
		err = errors.New(response.Status)
	}
	if err != nil {
		return fmt.Errorf("management API: GET %s: %w", request.URL, err)
	}
	return nil
}
