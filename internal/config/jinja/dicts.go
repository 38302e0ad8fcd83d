package jinja

func (c *call) dictFilter(v value) value {
	switch c.name {
	case "dictsort":
		args := c.bind("case_sensitive", "by", "reverse")
		by := c.textOf(orElse(args[1], text("key")))
		place, known := map[string]integer{"key": 0, "value": 1}[by]
		if !known {
			panic(c.errorf("dictsort sorts by key or by value"))
		}
		return c.newList(plainList, c.sorted(c.pairsOf(c.dictOf(v)), c.flag(args[2]), c.sortKey(args[0], place))...)
	case "dict2items":
		d, names := c.dictOf(v), c.bind("key_name", "value_name")
		return c.newList(plainList, mapped(d.keys, func(key value) value {
			item := newDict()
			c.put(item, orElse(names[0], text("key")), key)
			c.put(item, orElse(names[1], text("value")), c.get(d, key))
			return item
		})...)
	case "items2dict":
		d, names := newDict(), c.bind("key_name", "value_name")
		for _, item := range c.itemsOf(v) {
			key, held := c.get(c.dictOf(item), orElse(names[0], text("key"))), c.get(c.dictOf(item), orElse(names[1], text("value")))
			if key == nil || held == nil {
				panic(c.errorf("items2dict: an item lacks its key or its value"))
			}
			c.put(d, key, held)
		}
		return d
	case "combine":
		all := c.flatten(c.newList(plainList, append([]value{v}, c.positional...)...), 1)
		c.positional = nil
		recursive, combined := c.flag(c.bind("recursive")[0]), newDict()
		// Ansible starts from the last map, which shows where a key is a map in some of them only.
		for i := len(all) - 1; i >= 0; i-- {
			combined = c.combine(c.dictOf(all[i]), combined, recursive)
		}
		return combined
	}
	return nil
}

func (r *renderer) combine(low, high *dict, recursive bool) *dict {
	// Ansible then returns the second map, in its own order of keys.
	if r.equal(low, high) {
		return high
	}
	combined := newDict()
	for _, key := range low.keys {
		if r.get(high, key) == nil {
			r.checkComparable(r.get(low, key))
		}
		r.put(combined, key, r.get(low, key))
	}
	for _, key := range high.keys {
		below, above := r.get(low, key), r.get(high, key)
		if r.checkComparable(above); recursive && is[*dict](below) && is[*dict](above) {
			above = r.combine(r.dictOf(below), r.dictOf(above), recursive)
		}
		r.put(combined, key, above)
	}
	return combined
}
