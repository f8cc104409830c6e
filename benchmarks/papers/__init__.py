"""Do the papers' results reproduce?"""
