package compile

import "context"

func (c *compiler) addons(context.Context) {}
