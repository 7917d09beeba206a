package kv

import (
	"testing"
	"time"
)

func TestAMomentIsARevisionOrATime(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "010": "10", "2030-01-31T10:00:00.5+01:00": "2030-01-31T09:00:00.5Z", "2030-01-31t09:00:00z": "2030-01-31T09:00:00Z",
		"": "", "-1": "", "+0": "", "-5m": "", "1.5": "", "9007199254740993": "", "2030-01-31": "", "2030-01-31T09:00:00": "",
	} {
		var m Moment
		if err := m.Set(text); (err != nil) != (want == "") || err == nil && m.String() != want {
			t.Errorf("%q is %v, %v; want %q", text, m, err, want)
		}
	}
	var m Moment
	if err := m.Set("1d"); err != nil || time.Since(m.Time).Round(time.Hour) != 24*time.Hour {
		t.Errorf("a day ago is %v, %v", m, err)
	}
}
