"""The HTML page and the pictures. No torch.

It cannot be called `report`, which is the name of a function of edgecnn.
"""
