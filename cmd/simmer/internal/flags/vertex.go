package flags

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// FollowVertex takes the port and the routes from the variables that Google's Vertex AI gives a custom container.
func (c *Config) FollowVertex(getenv func(string) string) error {
	if getenv("AIP_MODE") != "PREDICTION" {
		return nil
	}
	if text := getenv("AIP_HTTP_PORT"); text != "" {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return fmt.Errorf("AIP_HTTP_PORT %q: must be a port", text)
		}
		c.Port = int(port)
	}
	c.Server.PredictRoute = "/" + strings.TrimPrefix(cmp.Or(getenv("AIP_PREDICT_ROUTE"), "predict"), "/")
	if route := getenv("AIP_HEALTH_ROUTE"); route != "" {
		c.Server.HealthRoute = "/" + strings.TrimPrefix(route, "/")
	}
	return nil
}
