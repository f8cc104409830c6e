"""How much time and memory do the estimators take, beside other libraries?"""
