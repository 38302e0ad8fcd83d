package compile

import "context"

func (c *compiler) kernel(context.Context) {}
