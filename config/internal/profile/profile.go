// Package profile evaluates Spring's profile expressions, such as prod & !(eu | us).
package profile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxSize is the limit on an expression, which also bounds its nesting.
const MaxSize = 1024

var (
	token        = regexp.MustCompile(`[()&|!]|[^()&|!\s]+`)
	errMalformed = errors.New("is not a profile expression such as dev, !prod or prod & (eu | us); mixing & and | needs parentheses")
)

// Matches reports whether the expression holds for the active profiles.
func Matches(expression string, active []string) (bool, error) {
	if len(expression) > MaxSize {
		return false, fmt.Errorf("is longer than the limit of %d bytes", MaxSize)
	}
	p := parser{tokens: token.FindAllString(expression, -1), active: active}
	result := p.expression()
	if p.failed || len(p.tokens) > 0 {
		return false, errMalformed
	}
	return result, nil
}

type parser struct {
	tokens []string
	active []string
	failed bool
}

func (p *parser) accept(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *parser) expression() bool {
	result := p.operand()
	hasAnd := false
	for p.accept("&") {
		result, hasAnd = p.operand() && result, true
	}
	for !hasAnd && p.accept("|") {
		result = p.operand() || result
	}
	return result
}

func (p *parser) operand() bool {
	switch {
	case p.accept("!"):
		return !p.operand()
	case p.accept("("):
		result := p.expression()
		p.failed = !p.accept(")") || p.failed
		return result
	case len(p.tokens) == 0 || strings.ContainsAny(p.tokens[0], ")&|"):
		p.failed = true
		return false
	}
	name := p.tokens[0]
	p.tokens = p.tokens[1:]
	return slices.Contains(p.active, name)
}
