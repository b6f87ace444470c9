package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/internal/lab/bench/report"
	"github.com/springhare/springhare/internal/lab/bench/scale"
)

func (o options) features() []scale.Feature {
	return slices.DeleteFunc(scale.Features(), func(f scale.Feature) bool { return !o.rows.MatchString(f.Name) })
}

// grow runs each feature at its size and at ten times that.
func grow(ctx context.Context, o options) error {
	features := o.features()
	if len(features) == 0 {
		return errors.New("no row matches; -list names them")
	}
	dir := os.Getenv(broker.EnvNode)
	if dir == "" {
		return fmt.Errorf("the scale suite needs a throwaway broker; unset %s and run make bench", broker.EnvBroker)
	}
	admin, err := broker.Attach(dir)
	if err != nil {
		return err
	}
	var rows []report.Growth
	for _, f := range features {
		row := report.Growth{Name: f.Name, Unit: f.Unit, Baseline: f.Baseline, Partial: f.Partial}
		for range o.roundCount {
			for i, count := range []int{o.sized(f.Count), 10 * o.sized(f.Count)} {
				result, err := inVhost(ctx, admin, job.Job{Kind: job.Scale, Feature: f.Name, URL: o.url, Count: count, Profile: o.profile})
				if err != nil {
					return fmt.Errorf("%s at %d: %w", f.Name, count, err)
				}
				row.Sizes[i].Runs = append(row.Sizes[i].Runs, result)
				fmt.Fprintf(os.Stderr, "%s at %d: %v\n", f.Name, count, result.Elapsed)
			}
		}
		rows = append(rows, row)
	}
	printSection("Each feature at two sizes", report.Growths(rows))
	return nil
}

// inVhost does a job in a new vhost, and so removes all that it declared.
func inVhost(ctx context.Context, admin *broker.Admin, j job.Job) (job.Result, error) {
	uri, err := amqp.ParseURI(j.URL)
	if err != nil {
		return job.Result{}, err
	}
	uri.Vhost = "bench-" + uuid.NewString()[:8]
	if err := admin.AddVhost(ctx, uri.Vhost); err != nil {
		return job.Result{}, err
	}
	j.URL = uri.String()
	result, err := runInGoChild(ctx, j)
	return result, errors.Join(err, admin.DeleteVhost(ctx, uri.Vhost))
}
