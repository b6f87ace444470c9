package message_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/template/message"
)

func TestTimeReadsJacksonsForms(t *testing.T) {
	want := time.Date(2024, 7, 29, 11, 43, 14, 807e6, time.UTC)
	for _, form := range []string{
		`1722253394807`, `1722253394.807000000`, `"2024-07-29T11:43:14.807+0000"`, `"2024-07-29T11:43:14.807Z"`,
		`"2024-07-29T13:43:14.807+02:00[Europe/Berlin]"`, `1.722253394807E9`, `"2024-07-29T13:43:14.807+02"`,
	} {
		var got message.Time
		require.NoError(t, json.Unmarshal([]byte(form), &got), form)
		assert.True(t, want.Equal(got.Time), "%s gave %v", form, got)
	}
	for _, form := range []string{`"2024-07-29T11:43:14"`, `[2024,7,29]`, `true`, `1e400`, `1.722253394807E12`} {
		assert.Error(t, json.Unmarshal([]byte(form), new(message.Time)), form)
	}
	var wholeMinute message.Time // whose seconds Java's toString leaves out
	require.NoError(t, json.Unmarshal([]byte(`"2024-07-29T13:43+02:00"`), &wholeMinute))
	assert.True(t, want.Truncate(time.Minute).Equal(wholeMinute.Time))
	written, err := json.Marshal(message.Time{Time: want})
	require.NoError(t, err)
	assert.JSONEq(t, `"2024-07-29T11:43:14.807Z"`, string(written))
}
