// Package serve loads one model or several, listens, and shuts down.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"simmer/cmd/simmer/internal/about"
	"simmer/cmd/simmer/internal/flags"
	"simmer/cmd/simmer/internal/logs"
	"simmer/server"
)

const (
	// drainTime is how long running requests get to finish after a signal.
	drainTime = 5 * time.Second
	// flushTime is how long the cache then gets to reach the disk.
	flushTime = 60 * time.Second
)

// fatal carries the first fault that ends the server.
var fatal = make(chan error, 1)

func fail(cause error) {
	select {
	case fatal <- cause:
	default:
	}
}

// Run serves until the context ends or a fault does.
func Run(ctx context.Context, args []string) error {
	// First of all, and to the end of the process, so that a reload never ends a server that is starting or storing its cache.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	c, err := flags.Parse(args, os.Getenv)
	switch {
	case err != nil:
		return err
	case about.Printout(c) != nil:
		return about.Printout(c)()
	}
	if err := c.CheckUnreadConfig(os.Getenv); err != nil {
		return err
	}
	if err := c.CheckEnvironment(os.Environ()); err != nil {
		return err
	}
	if err := logs.SetUp(c); err != nil {
		return err
	}
	if err := c.FollowVertex(os.Getenv); err != nil {
		return err
	}
	models, err := configureModels(c, args)
	if err != nil {
		return err
	}
	endpoints, err := listen(c)
	if err != nil {
		return err
	}
	c.Server.MaxModels = c.MaxModels()
	c.Server.CacheDir, c.Server.DiskBudget = historyFolder(c)
	handler := server.New(c.Server)
	web := newWebServer(c, handler)
	web.RegisterOnShutdown(handler.Drain)
	go followKeys(ctx, c.Keys, hangups, time.Tick(keyPollInterval), handler.SetKeys)
	go afterEachBusySpell(ctx, handler.Activity, releaseMemory)
	for _, e := range endpoints {
		go func() { fail(web.Serve(e)) }()
	}

	switch err := offerModels(ctx, handler, c, args, models); {
	case ctx.Err() != nil:
		return shutDown(web, handler)
	case err != nil:
		return err
	}
	for _, e := range endpoints {
		slog.Info("listening on " + e.url)
	}
	select {
	case err = <-fatal:
	case <-ctx.Done():
	}
	slog.Info("shutting down")
	return errors.Join(err, shutDown(web, handler))
}

func shutDown(web *http.Server, handler *server.Server) error {
	drain, stopDraining := context.WithTimeout(context.Background(), drainTime)
	defer stopDraining()
	_ = web.Shutdown(drain)

	flush, stopFlushing := context.WithTimeout(context.Background(), flushTime)
	defer stopFlushing()
	err := handler.Close(flush)

	// The requests that were cut off have an error to deliver.
	farewell, stopWaiting := context.WithTimeout(context.Background(), time.Second)
	defer stopWaiting()
	_ = web.Shutdown(farewell)
	if err != nil {
		return fmt.Errorf("the cache was not all written: %w", err)
	}
	return nil
}
