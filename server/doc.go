// Package server runs one Latchkey node: it reads the config, starts the replica
// with its disk and links, and puts both APIs in front of it. The latchkey serve
// command is little more than this:
//
//	config, err := server.LoadConfig(path, flags)
//	...
//	s, err := server.Start(config, slog.Default())
//	...
//	s.WatchConfig(path, flags)
//	select {
//	case <-ctx.Done():
//	case <-s.Done():
//	}
//	return s.Close()
package server
