package compile

import "context"

func (c *compiler) certificates(context.Context) {}
