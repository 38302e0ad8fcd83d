package compile

import "context"

func (c *compiler) images(context.Context) {}
