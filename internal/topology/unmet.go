package topology

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// UnmetError lists all that a listener lacks, with the command that provides it.
type UnmetError struct {
	Listening
	lacks      failures
	remedy     remedy
	cannotPark bool
}

// remedy is a way to provide something. Each does all that the earlier ones do.
type remedy int

const (
	byOwner  remedy = iota // no command of Springhare's
	byApply                // topology apply
	byExport               // importing the result of topology export
)

// lack is one thing that is missing. It is matched as its kind, which its text need not repeat.
type lack struct {
	text string
	kind error
}

func (l lack) Error() string { return l.text }
func (l lack) Unwrap() error { return l.kind }

func (u *UnmetError) add(err error, by remedy) {
	if !slices.ContainsFunc(u.lacks, func(have error) bool { return have.Error() == err.Error() }) {
		u.lacks, u.remedy = append(u.lacks, err), max(u.remedy, by)
	}
}

func (u *UnmetError) conflict(text string) { u.add(lack{text: text}, byOwner) }

func (u *UnmetError) permission(kind, name string) {
	refusal := &amqp.Error{Code: amqp.AccessRefused, Server: true, Recover: true}
	u.add(lack{fmt.Sprintf("the user has no %s permission on %q", kind, name), refusal}, byExport)
}

// listenedQueue notes that the listener's own queue is missing.
func (u *UnmetError) listenedQueue(r *Registry) {
	by := byOwner
	if r.Lists(u.Queue) {
		by = byApply
	}
	u.add(lack{fmt.Sprintf("the queue %q does not exist", u.Queue), wire.ErrNoQueue}, by)
}

// Problems returns each thing that is wrong as a sentence.
func (u *UnmetError) Problems() []string {
	problems := make([]string, len(u.lacks))
	for i, err := range u.lacks {
		problems[i] = err.Error()
	}
	return problems
}

func (u *UnmetError) Unwrap() error { return u.lacks }

func (u *UnmetError) Error() string {
	text := "cannot listen safely:\n  - " + strings.Join(u.Problems(), "\n  - ")
	flags := "--listen " + ShellWord(u.Queue)
	for _, delay := range u.Settings.Retry.Delays {
		flags += " --retry-delay " + wire.Span(delay)
	}
	switch u.remedy {
	case byApply:
		text += "\n  A user who may configure provides the queues with:\n    springhare topology apply " + flags
	case byExport:
		text += "\n  The broker's operator provides queues and permissions with these commands. They replace the user's" +
			"\n  permissions, so add --listen and --send for all else that the service does outside its topology:" +
			"\n    springhare topology export " + flags + " > definitions.json\n    rabbitmqctl import_definitions definitions.json"
	case byOwner:
	}
	if u.cannotPark {
		text += "\n  If the queue has a dead-letter exchange, set recoverer: reject instead, which needs no parking queue."
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w.:/@,+-]+$`)

// ShellWord quotes text, if need be, so that a shell takes it for one word.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
