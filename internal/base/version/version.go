// Package version names this build.
package version

import "runtime/debug"

// release is set by the linker in release archives.
var release string

// String returns the release, or else the module version that Go recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}
