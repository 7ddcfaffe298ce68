package main

import (
	"fmt"
	"log/slog"
	"os"

	"slowlog-shipper/internal/config"
	"slowlog-shipper/internal/record"
	"slowlog-shipper/sink"
	"slowlog-shipper/sink/stdout"
)

func openSink(cfg config.Config, _ record.Format, _ *slog.Logger) (sink.Sink, error) {
	if cfg.Sink != "stdout" {
		return nil, fmt.Errorf("the %s sink is not built yet", cfg.Sink)
	}
	return stdout.New(os.Stdout), nil
}
