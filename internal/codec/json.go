package codec

import (
	"encoding/json"

	"github.com/springhare/springhare/template/message"
)

var jsonConverter = message.Converter{Marshal: json.Marshal, Unmarshal: json.Unmarshal}
