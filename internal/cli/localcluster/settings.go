package localcluster

import (
	"os"

	"github.com/spf13/viper"
)

// Settings are the contents of a config file, by keys such as "lock.strategy".
type Settings map[string]any

// Save writes a YAML file in place, as some editors do.
func (s Settings) Save(path string) error {
	file := viper.New()
	for key, value := range s {
		file.Set(key, value)
	}
	return file.WriteConfigAs(path)
}

// Replace writes a new file and renames it to path, as other editors do.
func (s Settings) Replace(path string) error {
	draft := path + ".new.yaml"
	if err := s.Save(draft); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
