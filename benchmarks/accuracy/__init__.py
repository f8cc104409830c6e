"""How good are the defaults, beside other libraries?"""
