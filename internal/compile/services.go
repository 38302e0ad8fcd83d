package compile

import "context"

func (c *compiler) services(context.Context) {}
