package compile

import "context"

func (c *compiler) checks(context.Context) {}
